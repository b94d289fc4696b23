"""Streaming actor-critic (Elsayed, Vasan and Mahmood, 2024): learn from each step, then drop it.

One-step actor-critic credits a TD error to the last state and action alone. Here each weight has an
eligibility trace, a fading sum of its past gradients, so the error also reaches the steps that led
up to it (Sutton and Barto, 2018, section 13.6). What keeps that stable without a batch is in the
preset: normalised inputs, rewards and layers, sparse first weights, and bounded steps.

Deviations: the paper's optimizer (ObGD) bounds the whole step, and Adamax bounds each weight's.
With several envs, each has traces of its own, and an update averages over one step of each.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rlrun.algos.batch import Rollout
from rlrun.algos.estimators import td_target
from rlrun.algos.feeds import Rollouts
from rlrun.algos.policy_gradient import PolicyGradient, critic_metrics
from rlrun.algos.trainer import Fraction, Metrics
from rlrun.models.network import Weights
from rlrun.models.parts import Parts
from rlrun.models.state import save_as


class Trace(nn.Module):
    """One number for each env and weight: z is [member, env, n]."""

    def __init__(self, trained: Weights, num_envs: int) -> None:
        super().__init__()
        self.trained = trained
        self.z = nn.Buffer(torch.zeros_like(trained.weights).unsqueeze(1).repeat(1, num_envs, 1))
        save_as(self, self.z)

    def accumulate(self, output: Tensor, decay: Tensor) -> None:
        """z = decay z + the gradient of the output. Both are [member, env]."""
        weights = self.trained.weights
        grads = [torch.autograd.grad(y.sum(), weights, retain_graph=True)[0] for y in output.T]
        self.z.mul_(decay.unsqueeze(-1)).add_(torch.stack(grads, 1))

    def gradient(self, delta: Tensor) -> Tensor:
        """-delta z, averaged over the envs: the optimizer descends, so weights move by +delta z."""
        return (-delta.unsqueeze(-1) * self.z).mean(1)


class StreamAC(PolicyGradient):
    @dataclass(frozen=True)
    class Settings(PolicyGradient.Settings):
        trace_lambda: Fraction

    settings: Settings
    has_traces = True

    def __init__(self, settings: Settings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self.actor_trace = Trace(self.actor.network, parts.num_envs)
        self.critic_trace = Trace(self.critic.network, parts.num_envs)
        self.continues = nn.Buffer(torch.zeros(parts.members, parts.num_envs))
        save_as(self, actor_trace=self.actor_trace, critic_trace=self.critic_trace)
        save_as(self, continues=self.continues)

    def feed(self) -> Rollouts:
        return Rollouts(steps=1)

    def act(self, obs: Tensor, noise: Tensor) -> Tensor:
        self.continues.copy_(self.clock.episode_steps > 0)  # no trace outlives its episode
        return super().act(obs, noise)

    def update(self, batch: Rollout) -> Metrics:
        settings = self.settings
        policy, value = self.actor(batch.obs), self.critic(batch.obs)
        target = td_target(batch, self.critic(batch.next_obs), settings.gamma)
        delta = target - value.detach()
        # The trace is multiplied by delta, whose sign would otherwise turn the bonus into a fine.
        bonus = settings.entropy_weight * delta.sign() * policy.entropy()
        score = policy.log_prob(batch.action) + bonus

        decay = settings.gamma * settings.trace_lambda * self.continues
        self.actor_trace.accumulate(score, decay)
        self.critic_trace.accumulate(value, decay)
        step = self.apply_gradients(
            actor=self.actor_trace.gradient(delta),
            critic=self.critic_trace.gradient(2 * settings.value_weight * delta),
        )
        losses = {  # those that the step descends where trace_lambda is 0
            "loss/actor": batch.mean(-score * delta),
            "loss/critic": batch.mean(settings.value_weight * delta.square()),
        }
        return step | losses | critic_metrics(delta, target, value) | self.policy_metrics(policy)
