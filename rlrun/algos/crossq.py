"""CrossQ (Bhatt et al., 2024), with weight normalisation (Palenicek et al., 2025).

SAC whose critics have batch normalisation, so that they learn in far fewer updates. That ignores
the length of a unit's weights, which would grow until steps no longer turn them. So the length is
set back to 1 after each step.

Deviations: the papers send (s, a) and (s', a') through the critics as one batch, so that both
are normalised alike. Here running statistics do that, for half the arithmetic, and as in the second
paper there is a target network. Its values are held within the range of the earlier targets.
Exploration noise lasts for several steps, and targets have several steps where that is safe.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rlrun.algos.batch import Replayed
from rlrun.algos.estimators import cut_to_one_step, replay_targets
from rlrun.algos.feeds import Replay
from rlrun.algos.off_policy import OffPolicy, q_loss, q_metrics, temperature_loss
from rlrun.algos.trainer import Appraisal, Fraction, Metrics, Scale
from rlrun.models.actors import SquashedActor
from rlrun.models.distributions import Gaussian
from rlrun.models.exploration import HeldNoise
from rlrun.models.network import Weights
from rlrun.models.parts import Parts
from rlrun.models.state import save_as
from rlrun.settings import Count, Finite, Range

LOGGED_SAMPLES = 8  # of a batch, get a one-step TD error beside their n-step target
SATURATED = 3.8  # beyond it, tanh is within 0.001 of its bound


def drift(policy: Gaussian, action: Tensor) -> Tensor:
    """The root mean square of (atanh(a) - mean) / std: about 1 for the policy's own actions."""
    unsquashed, mean = (x.clamp(-SATURATED, SATURATED) for x in (action.atanh(), policy.mean))
    return ((unsquashed - mean) / policy.std).square().mean(-1).sqrt()


class CrossQ(OffPolicy):
    @dataclass(frozen=True)
    class Settings(OffPolicy.Settings):
        batch_size: Annotated[int, Range(2)]  # one sample has no variance to normalise by
        max_drift: Scale
        tau: Fraction
        pessimism: Fraction | None
        policy_delay: Count
        temperature: Scale
        target_entropy: Finite | None
        noise_hold_steps: tuple[Count, ...]

    settings: Settings
    actions = (Box,)
    needs_bounds = True

    def __init__(self, settings: Settings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self.components = parts.controls.size
        self.actor = SquashedActor(parts.network, parts.controls)
        self.critic = parts.action_value(copies=2, batch_norm=True)
        self.actor.network.normalize_weights()
        self.critic.network.normalize_weights()
        self.target_critic = self.critic.frozen_copy()
        self.target_range = nn.Buffer(torch.zeros(parts.members, 2))  # the lowest and highest yet
        self.can_terminate = nn.Buffer(torch.zeros(parts.members, 1))  # 1 once the env has
        self.log_alpha = Weights(settings.temperature.log())
        self.actor_optimizer = parts.optimizer(self.actor.network)
        self.critic_optimizer = parts.critic_optimizer(self.critic.network)
        self.alpha_optimizer = parts.optimizer(self.log_alpha)
        chosen = settings.target_entropy
        self.target_entropy = -self.components if chosen is None else chosen
        self.held_noise = HeldNoise(parts, settings.noise_hold_steps or [1])
        self.noise_kind, self.noise_shape = "normal", self.held_noise.noise_shape
        save_as(self, actor=self.actor, critic=self.critic, target_critic=self.target_critic)
        save_as(self, log_alpha=self.log_alpha, alpha_optimizer=self.alpha_optimizer)
        save_as(self, held_noise=self.held_noise, target_range=self.target_range)
        save_as(self, can_terminate=self.can_terminate)

    def feed(self) -> Replay:
        shape, delay = (self.settings.batch_size, self.components), self.settings.policy_delay
        return replace(super().feed(), noise_shape=shape, delay=delay, delayed_noise_shape=shape)

    def act(self, obs: Tensor, noise: Tensor) -> Tensor:
        held = self.held_noise(noise)
        return self.after_warmup(self.actor(obs).sample(held).tanh(), held)

    def best_action(self, obs: Tensor) -> Tensor:
        return self.actor(obs).mean.tanh()

    def combine(self, q: Tensor) -> Tensor:
        """From the twins' mean to their minimum, by pessimism. `q` is [2, member, sample]."""
        chosen = self.settings.pessimism
        pessimism = self.can_terminate if chosen is None else chosen
        return torch.lerp(q.mean(0), torch.minimum(*q), pessimism)

    def soft_value(self, obs: Tensor, noise: Tensor) -> Tensor:
        """V(s) = Q(s, a) - alpha log pi(a|s), from one sampled action."""
        action, log_prob = self.actor(obs).squashed_sample(noise[:, : obs.shape[1]])
        q = self.combine(self.target_critic(obs, action))
        # A Q beyond all that the critics were taught is a guess, and would feed on itself.
        return q.clamp(*self.target_range.chunk(2, 1)) - self.log_alpha.weights.exp() * log_prob

    def appraise(self, obs: Tensor) -> Appraisal:
        action = self.best_action(obs)
        bootstrap = self.soft_value(obs, 0 * action)
        return Appraisal(self.critic.first(obs, action), bootstrap, self.actor(obs), squashed=True)

    def update(self, batch: Replayed, noise: Tensor) -> Metrics:
        settings = self.settings
        self.can_terminate.clamp_(min=batch.terminated.float().amax(1, keepdim=True))
        if settings.n_steps > 1:  # what followed a strange action says little of today's policy
            strange = drift(self.actor(batch.obs), batch.action) > settings.max_drift
            batch = cut_to_one_step(batch, strange)
        target, one_step_target = replay_targets(
            batch, lambda obs: self.soft_value(obs, noise), settings.gamma, LOGGED_SAMPLES
        )
        seen = torch.cat([self.target_range, target], 1)
        self.target_range.copy_(torch.stack([seen.amin(1), seen.amax(1)], 1))

        q = self.critic(batch.obs, batch.action, training=True)
        metrics = self.descend(critic=q_loss(q, target))
        self.critic.network.normalize_weights()
        self.target_critic.follow(self.critic, settings.tau)
        return metrics | q_metrics(q[0], target, one_step_target)

    def delayed_update(self, batch: Replayed, noise: Tensor) -> Metrics:
        policy, alpha = self.actor(batch.obs), self.log_alpha.weights.detach().exp()
        action, log_prob = policy.squashed_sample(noise)
        q = self.combine(self.critic(batch.obs, action))
        metrics = self.descend(actor=batch.mean(alpha * log_prob - q))
        self.actor.network.normalize_weights()

        loss = temperature_loss(self.log_alpha.weights, log_prob, self.target_entropy)
        self.alpha_optimizer.descend(loss)
        return metrics | {
            "loss/temperature": loss,
            "policy/entropy": -log_prob,
            "policy/std": policy.std.mean(-1),
            "exploration/temperature": alpha,
        }

    def idle_settings(self) -> dict[str, str]:
        if self.settings.n_steps > 1:
            return {}
        return {"algo.max_drift": "every target has one step, as algo.n_steps=1"}
