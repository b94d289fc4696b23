"""Deep Q-network (Mnih et al., 2015), with Double DQN (van Hasselt et al., 2016) as a switch.

With few enough actions the critic can do without an actor: act on the largest Q(s, a). Replay
breaks the correlation between consecutive samples, and a target network that is copied only now
and then keeps the critic from chasing its own updates. The largest of several noisy estimates is
too large, so Double DQN lets one network choose the next action and the other value it.

Deviations: Double DQN and Adam are the defaults, where the paper has neither. There is no reward
clipping, frame skipping or frame stacking, and evaluation is greedy, without a small epsilon.
"""

from dataclasses import dataclass, replace

import torch
from gymnasium.spaces import Discrete
from torch import Tensor

from rlrun.algos.batch import Replayed
from rlrun.algos.estimators import replay_targets
from rlrun.algos.feeds import Replay
from rlrun.algos.off_policy import OffPolicy, q_metrics
from rlrun.algos.trainer import Appraisal, Fraction, Metrics, Scale
from rlrun.models.distributions import pick
from rlrun.models.parts import Parts
from rlrun.models.state import save_as
from rlrun.settings import Count


def huber(error: Tensor, threshold: Tensor) -> Tensor:
    """error^2 / 2 up to the threshold and linear beyond it, which clips the gradient's error."""
    clipped = error.detach().clamp(-threshold, threshold)
    return clipped * (error - clipped / 2)


class DQN(OffPolicy):
    @dataclass(frozen=True)
    class Settings(OffPolicy.Settings):
        double: bool
        target_every_updates: Count
        final_epsilon: Fraction
        exploration_fraction: Fraction
        huber_threshold: Scale

    settings: Settings
    actions = (Discrete,)
    can_duel = True

    def __init__(self, settings: Settings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self.critic = parts.action_values()
        self.target_critic = self.critic.frozen_copy()
        self.critic_optimizer = parts.optimizer(self.critic.network)
        self.noise_kind, self.noise_shape = "uniform", (2,)
        save_as(self, critic=self.critic, target_critic=self.target_critic)

    def feed(self) -> Replay:
        return replace(super().feed(), delay=self.settings.target_every_updates)

    def epsilon(self) -> Tensor:
        """Falls linearly from 1 over the first part of the run."""
        decayed = self.clock.progress() / self.settings.exploration_fraction.clamp(min=1e-9)
        return 1 + (self.settings.final_epsilon - 1) * decayed.clamp(max=1)

    def act(self, obs: Tensor, noise: Tensor) -> Tensor:
        q = self.critic(obs)
        explore = self.warming_up() | (noise[..., 0] < self.epsilon())
        any_action = (noise[..., 1] * q.shape[-1]).floor()
        return torch.where(explore, any_action, q.argmax(-1)).unsqueeze(-1)

    def best_action(self, obs: Tensor) -> Tensor:
        return self.critic(obs).argmax(-1, keepdim=True).float()

    def next_value(self, obs: Tensor) -> Tensor:
        q = self.target_critic(obs)
        return pick(q, self.best_action(obs)) if self.settings.double else q.amax(-1)

    def appraise(self, obs: Tensor) -> Appraisal:
        q = self.critic(obs)
        return Appraisal(q.amax(-1), self.next_value(obs), q=q)

    def update(self, batch: Replayed, noise: Tensor) -> Metrics:
        target, one_step_target = replay_targets(batch, self.next_value, self.settings.gamma)
        q = pick(self.critic(batch.obs), batch.action)
        step = self.descend(critic=batch.mean(huber(target - q, self.settings.huber_threshold)))
        step["exploration/epsilon"] = self.epsilon()
        return step | q_metrics(q, target, one_step_target)

    def delayed_update(self, batch: Replayed, noise: Tensor) -> Metrics:
        self.target_critic.follow(self.critic, rate=1.0)
        return {}

    def idle_settings(self) -> dict[str, str]:
        keys = ("optimizer.critic_lr", "optimizer.critic_lr_scale")
        return dict.fromkeys(keys, "dqn has one network, which learns at optimizer.lr")
