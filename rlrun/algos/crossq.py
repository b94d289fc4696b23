"""CrossQ (Bhatt et al., 2024), with weight normalisation (Palenicek et al., 2025).

SAC whose critics have batch normalisation, so that they learn in far fewer updates. The pairs
(s, a) and (s', a') go through them as one batch: the two then share their statistics, and both
sides of the TD error come from the same function. Normalisation ignores the weights' length, which
would grow until steps no longer turn them, so it is set back to 1 after each step.

Deviations: the networks are small enough for a CPU. Exploration noise is partly held for several
steps. Temperature and entropy are as in this package's SAC.
"""

from dataclasses import dataclass, replace

import torch
from gymnasium.spaces import Box
from torch import Tensor

from rlrun.algos.batch import Replayed
from rlrun.algos.estimators import n_step_target
from rlrun.algos.feeds import Replay
from rlrun.algos.off_policy import OffPolicy, q_loss, q_metrics
from rlrun.algos.trainer import Appraisal, Fraction, Metrics, Scale
from rlrun.models.actors import SquashedActor
from rlrun.models.exploration import HeldNoise
from rlrun.models.network import Weights
from rlrun.models.parts import Parts
from rlrun.models.state import save_as
from rlrun.settings import Count, Finite


class CrossQ(OffPolicy):
    @dataclass(frozen=True)
    class Settings(OffPolicy.Settings):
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
        self.log_alpha = Weights(settings.temperature.log())
        self.actor_optimizer = parts.optimizer(self.actor.network)
        self.critic_optimizer = parts.critic_optimizer(self.critic.network)
        self.alpha_optimizer = parts.optimizer(self.log_alpha)
        chosen = settings.target_entropy
        self.target_entropy = -self.components / 2 if chosen is None else chosen
        self.held_noise = HeldNoise(parts, settings.noise_hold_steps)
        self.noise_kind, self.noise_shape = "normal", self.held_noise.noise_shape
        save_as(self, actor=self.actor, critic=self.critic, held_noise=self.held_noise)
        save_as(self, log_alpha=self.log_alpha, alpha_optimizer=self.alpha_optimizer)

    def feed(self) -> Replay:
        shape, delay = (self.settings.batch_size, self.components), self.settings.policy_delay
        return replace(super().feed(), noise_shape=shape, delay=delay, delayed_noise_shape=shape)

    def alpha(self) -> Tensor:
        return self.log_alpha.weights.detach().exp()

    def act(self, obs: Tensor, noise: Tensor) -> Tensor:
        held = self.held_noise(noise)
        return self.after_warmup(self.actor(obs).sample(held).tanh(), held)

    def best_action(self, obs: Tensor) -> Tensor:
        return self.actor(obs).mean.tanh()

    def appraise(self, obs: Tensor) -> Appraisal:
        policy = self.actor(obs)
        action, log_prob = policy.squashed_sample(0 * policy.mean)
        q = self.critic(obs, action)
        return Appraisal(q[0], q.amin(0) - self.alpha() * log_prob, policy, squashed=True)

    def update(self, batch: Replayed, noise: Tensor) -> Metrics:
        with torch.no_grad():
            last_action, log_prob = self.actor(batch.last_obs).squashed_sample(noise)
        obs = torch.cat([batch.obs, batch.last_obs], 1)
        action = torch.cat([batch.action, last_action], 1)
        q, last_q = self.critic(obs, action, training=True).chunk(2, -1)
        last_value = last_q.amin(0) - self.alpha() * log_prob
        target = n_step_target(batch, last_value, self.settings.gamma)
        metrics = self.descend(critic=q_loss(q, target))
        self.critic.network.normalize_weights()
        return metrics | q_metrics(q[0], target, target)

    def delayed_update(self, batch: Replayed, noise: Tensor) -> Metrics:
        policy, alpha = self.actor(batch.obs), self.alpha()
        action, log_prob = policy.squashed_sample(noise)
        smaller_q = torch.minimum(*self.critic(batch.obs, action))
        metrics = self.descend(actor=batch.mean(alpha * log_prob - smaller_q))
        self.actor.network.normalize_weights()

        surplus = -log_prob.detach() - self.target_entropy
        metrics["loss/temperature"] = batch.mean(self.log_alpha.weights * surplus)
        self.alpha_optimizer.descend(metrics["loss/temperature"])
        return metrics | {
            "policy/entropy": -log_prob,
            "policy/std": policy.std.mean(-1),
            "exploration/temperature": alpha,
        }
