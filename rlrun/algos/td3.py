"""Twin delayed DDPG (Fujimoto et al., 2018).

DDPG's actor climbs its critic's errors as readily as its true slopes, and the targets inherit the
overestimate. TD3 makes three changes: targets take the smaller of two critics; they are smoothed
by noise on the target action; and the actor and the target networks move less often.

Deviations: noise is measured in half action ranges, so it suits any bounds, and Ornstein-Uhlenbeck
exploration is offered beside the paper's Gaussian noise.
"""

from dataclasses import dataclass, replace
from typing import Literal

from gymnasium.spaces import Box
from torch import Tensor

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


class TD3(OffPolicy):
    @dataclass(frozen=True)
    class Settings(OffPolicy.Settings):
        tau: Fraction
        policy_delay: Count
        target_noise_std: Weight
        target_noise_clip: Weight
        noise: Literal["gaussian", "ou"]
        noise_std: Weight
        ou_theta: Fraction

    settings: Settings
    actions = (Box,)
    needs_bounds = True

    def __init__(self, settings: Settings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self.actor = DeterministicActor(parts.network, parts.controls)
        self.critic = parts.action_value(copies=2)
        self.target_actor, self.target_critic = self.actor.frozen_copy(), self.critic.frozen_copy()
        self.actor_optimizer = parts.optimizer(self.actor.network)
        self.critic_optimizer = parts.critic_optimizer(self.critic.network)
        self.noise_kind, self.noise_shape = "normal", (parts.controls.size,)
        theta = settings.ou_theta if settings.noise == "ou" else None
        self.action_noise = ActionNoise(parts, settings.noise_std, theta)
        save_as(self, actor=self.actor, critic=self.critic, action_noise=self.action_noise)
        save_as(self, target_actor=self.target_actor, target_critic=self.target_critic)

    def feed(self) -> Replay:
        noise_shape = (self.settings.batch_size, *self.noise_shape)
        return replace(super().feed(), noise_shape=noise_shape, delay=self.settings.policy_delay)

    def act(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.after_warmup((self.actor(obs) + self.action_noise(noise)).clamp(-1, 1), noise)

    def best_action(self, obs: Tensor) -> Tensor:
        return self.actor(obs)

    def target_action(self, obs: Tensor, noise: Tensor) -> Tensor:
        clip = self.settings.target_noise_clip.unsqueeze(-1)
        smoothing = (self.settings.target_noise_std.unsqueeze(-1) * noise).clamp(-clip, clip)
        return (self.target_actor(obs) + smoothing).clamp(-1, 1)

    def next_value(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.target_critic(obs, self.target_action(obs, noise)).amin(0)

    def appraise(self, obs: Tensor) -> Appraisal:
        action = self.actor(obs)
        return Appraisal(self.critic.first(obs, action), self.next_value(obs, 0 * action))

    def update(self, batch: Replayed, noise: Tensor) -> Metrics:
        target, one_step_target = replay_targets(
            batch, lambda obs: self.next_value(obs, noise), self.settings.gamma
        )
        q = self.critic(batch.obs, batch.action)
        metrics = self.descend(critic=q_loss(q, target))
        metrics["exploration/noise_std"] = self.settings.noise_std
        return metrics | q_metrics(q[0], target, one_step_target)

    def delayed_update(self, batch: Replayed, noise: Tensor) -> Metrics:
        q = self.critic.first(batch.obs, self.actor(batch.obs))
        metrics = self.descend(actor=-batch.mean(q))
        self.target_actor.follow(self.actor, self.settings.tau)
        self.target_critic.follow(self.critic, self.settings.tau)
        return metrics

    def idle_settings(self) -> dict[str, str]:
        return {} if self.settings.noise == "ou" else {"algo.ou_theta": "it needs algo.noise=ou"}
