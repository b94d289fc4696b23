"""Soft actor-critic, in its second form (Haarnoja et al., 2018, "Algorithms and Applications").

Like TD3 it has twin critics, but exploration is part of the goal: the actor is stochastic, and
every step earns its entropy, times a temperature alpha, on top of the reward. Alpha rises when the
policy's entropy falls below a target, and falls when it is above.

Deviations: alpha is learnt through its logarithm, which keeps it positive. Entropy is measured
with actions scaled to [-1, 1], so the target does not depend on the env's units. The critics' loss
has no factor 1/2. An n-step target counts the entropy of only the state that it bootstraps from.
"""

from dataclasses import dataclass, replace

import torch
from gymnasium.spaces import Box
from torch import Tensor

from rlrun.algos.batch import Replayed
from rlrun.algos.estimators import replay_targets
from rlrun.algos.feeds import Replay
from rlrun.algos.off_policy import OffPolicy, q_loss, q_metrics, temperature_loss
from rlrun.algos.trainer import Appraisal, Fraction, Metrics, Scale
from rlrun.models.actors import SquashedActor
from rlrun.models.network import Weights
from rlrun.models.parts import Parts
from rlrun.models.state import save_as
from rlrun.settings import Finite


class SAC(OffPolicy):
    @dataclass(frozen=True)
    class Settings(OffPolicy.Settings):
        tau: Fraction
        temperature: Scale
        tune_temperature: bool
        target_entropy: Finite | None

    settings: Settings
    actions = (Box,)
    needs_bounds = True

    def __init__(self, settings: Settings, parts: Parts) -> None:
        super().__init__(settings, parts)
        components = parts.controls.size
        self.actor = SquashedActor(parts.network, parts.controls)
        self.critic = parts.action_value(copies=2)
        self.target_critic = self.critic.frozen_copy()
        self.log_alpha = Weights(settings.temperature.log())
        self.actor_optimizer = parts.optimizer(self.actor.network)
        self.critic_optimizer = parts.critic_optimizer(self.critic.network)
        self.alpha_optimizer = parts.optimizer(self.log_alpha)
        chosen = settings.target_entropy
        self.target_entropy = -components if chosen is None else chosen
        self.noise_kind, self.noise_shape = "normal", (components,)
        save_as(self, actor=self.actor, critic=self.critic, target_critic=self.target_critic)
        save_as(self, log_alpha=self.log_alpha, alpha_optimizer=self.alpha_optimizer)

    def feed(self) -> Replay:
        return replace(super().feed(), noise_shape=(2, self.settings.batch_size, *self.noise_shape))

    def act(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.after_warmup(self.actor(obs).sample(noise).tanh(), noise)

    def best_action(self, obs: Tensor) -> Tensor:
        return self.actor(obs).mean.tanh()

    def soft_value(self, obs: Tensor, noise: Tensor, alpha: Tensor) -> Tensor:
        """V(s) = min Q(s, a) - alpha log pi(a|s), from one sampled action."""
        action, log_prob = self.actor(obs).squashed_sample(noise)
        return self.target_critic(obs, action).amin(0) - alpha * log_prob

    def appraise(self, obs: Tensor) -> Appraisal:
        action, alpha = self.best_action(obs), self.log_alpha.weights.exp()
        bootstrap = self.soft_value(obs, 0 * action, alpha)
        return Appraisal(self.critic.first(obs, action), bootstrap, self.actor(obs), squashed=True)

    def update(self, batch: Replayed, noise: Tensor) -> Metrics:
        settings, alpha = self.settings, self.log_alpha.weights.detach().exp()
        target, one_step_target = replay_targets(
            batch, lambda obs: self.soft_value(obs, noise[:, 0], alpha), settings.gamma
        )
        q = self.critic(batch.obs, batch.action)
        metrics = self.descend(critic=q_loss(q, target)) | q_metrics(q[0], target, one_step_target)

        policy = self.actor(batch.obs)
        action, log_prob = policy.squashed_sample(noise[:, 1])
        smaller_q = torch.minimum(*self.critic(batch.obs, action))
        metrics |= self.descend(actor=batch.mean(alpha * log_prob - smaller_q))

        if settings.tune_temperature:
            loss = temperature_loss(self.log_alpha.weights, log_prob, self.target_entropy)
            self.alpha_optimizer.descend(loss)
            metrics["loss/temperature"] = loss
        self.target_critic.follow(self.critic, settings.tau)
        return metrics | {
            "policy/entropy": -log_prob,
            "policy/std": policy.std.mean(-1),
            "exploration/temperature": alpha,
        }

    def idle_settings(self) -> dict[str, str]:
        if self.settings.tune_temperature:
            return {}
        return {"algo.target_entropy": "the temperature is fixed by algo.tune_temperature=false"}
