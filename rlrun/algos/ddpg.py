"""Deep deterministic policy gradient (Lillicrap et al., 2016).

DQN cannot take the largest Q over continuous actions, so an actor learns to: the critic's gradient
with respect to the action flows into it. Both have target networks that follow them slowly. The
actor is deterministic, so exploration is added: Gaussian or Ornstein-Uhlenbeck noise on its
actions, or noise on its weights (Plappert et al., 2018).

Deviations: no batch normalisation or weight decay; the action enters the critic at its first layer,
not its second; the default noise is Gaussian, after a warm-up of uniform actions. Weight noise is
redrawn after a number of updates, not for each episode, and its paper has network.norm=layer.
"""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rlrun.algos.batch import Replayed
from rlrun.algos.estimators import replay_targets
from rlrun.algos.feeds import Replay
from rlrun.algos.off_policy import OffPolicy, q_loss, q_metrics
from rlrun.algos.trainer import Appraisal, Fraction, Metrics, Weight
from rlrun.models.actors import DeterministicActor
from rlrun.models.exploration import ActionNoise
from rlrun.models.parts import Parts
from rlrun.models.state import save_as
from rlrun.settings import Count


class DDPG(OffPolicy):
    @dataclass(frozen=True)
    class Settings(OffPolicy.Settings):
        tau: Fraction
        noise: Literal["gaussian", "ou", "parameter"]
        noise_std: Weight
        ou_theta: Fraction
        perturb_every_updates: Count

    settings: Settings
    actions = (Box,)
    needs_bounds = True

    def __init__(self, settings: Settings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self.actor = DeterministicActor(parts.network, parts.controls)
        self.critic = parts.action_value(copies=1)
        self.target_actor, self.target_critic = self.actor.frozen_copy(), self.critic.frozen_copy()
        self.actor_optimizer = parts.optimizer(self.actor.network)
        self.critic_optimizer = parts.critic_optimizer(self.critic.network)
        self.noise_kind, self.noise_shape = "normal", (parts.controls.size,)
        if settings.noise == "parameter":
            self.perturbed_actor = self.actor.frozen_copy()
            self.weight_std = nn.Buffer(settings.noise_std / 2)
            save_as(self, perturbed_actor=self.perturbed_actor, weight_std=self.weight_std)
        else:
            theta = settings.ou_theta if settings.noise == "ou" else None
            self.action_noise = ActionNoise(parts, settings.noise_std, theta)
            save_as(self, action_noise=self.action_noise)
        save_as(self, actor=self.actor, critic=self.critic)
        save_as(self, target_actor=self.target_actor, target_critic=self.target_critic)

    def feed(self) -> Replay:
        if self.settings.noise != "parameter":
            return super().feed()
        delay, shape = self.settings.perturb_every_updates, self.actor.network.weights.shape[1:]
        return replace(super().feed(), delay=delay, delayed_noise_shape=tuple(shape))

    def act(self, obs: Tensor, noise: Tensor) -> Tensor:
        if self.settings.noise == "parameter":
            return self.after_warmup(self.perturbed_actor(obs), noise)
        return self.after_warmup((self.actor(obs) + self.action_noise(noise)).clamp(-1, 1), noise)

    def best_action(self, obs: Tensor) -> Tensor:
        return self.actor(obs)

    def next_value(self, obs: Tensor) -> Tensor:
        return self.target_critic(obs, self.target_actor(obs))[0]

    def appraise(self, obs: Tensor) -> Appraisal:
        return Appraisal(self.critic.first(obs, self.actor(obs)), self.next_value(obs))

    def update(self, batch: Replayed, noise: Tensor) -> Metrics:
        target, one_step_target = replay_targets(batch, self.next_value, self.settings.gamma)
        q = self.critic(batch.obs, batch.action)
        metrics = self.descend(critic=q_loss(q, target))
        metrics |= self.descend(actor=-batch.mean(self.critic(batch.obs, self.actor(batch.obs))[0]))
        self.target_actor.follow(self.actor, self.settings.tau)
        self.target_critic.follow(self.critic, self.settings.tau)
        metrics["exploration/noise_std"] = self.settings.noise_std
        return metrics | q_metrics(q[0], target, one_step_target)

    @torch.no_grad()
    def delayed_update(self, batch: Replayed, noise: Tensor) -> Metrics:
        """Redraw the weight noise, and nudge its size until it moves actions by `noise_std`."""
        weights = self.actor.network.weights
        self.perturbed_actor.network.weights.copy_(weights + self.weight_std * noise)
        shift = self.perturbed_actor(batch.obs) - self.actor(batch.obs)
        distance = shift.square().mean((1, 2)).sqrt().unsqueeze(1)
        self.weight_std.mul_(torch.where(distance < self.settings.noise_std, 1.01, 1 / 1.01))
        return {"exploration/weight_std": self.weight_std, "exploration/action_shift": distance}

    def idle_settings(self) -> dict[str, str]:
        needs = {"algo.ou_theta": "ou", "algo.perturb_every_updates": "parameter"}
        return {k: f"it needs algo.noise={v}" for k, v in needs.items() if v != self.settings.noise}
