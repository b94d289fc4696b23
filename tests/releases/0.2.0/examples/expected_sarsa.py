"""Your own trainer: Expected Sarsa (Sutton and Barto, 2018, section 6.6) with a softmax policy.

It learns Q(s, a) from the rollouts that it has just played. The target averages the next Q over the
policy's own choices, where Q-learning takes the largest.

    rlrun --config-dir my_conf algo=expected_sarsa env=corridor total_steps=2e4
"""

from dataclasses import dataclass

from gymnasium.spaces import Discrete
from torch import Tensor

from rlrun.algos.batch import Rollout
from rlrun.algos.estimators import td_target
from rlrun.algos.feeds import Rollouts
from rlrun.algos.trainer import Appraisal, Metrics, Scale, Trainer
from rlrun.models.distributions import Categorical, pick
from rlrun.models.parts import Parts
from rlrun.settings import Count


class ExpectedSarsa(Trainer):
    @dataclass(frozen=True)
    class Settings(Trainer.Settings):
        temperature: Scale  # a [member, 1] tensor, so a sweep over it trains as one batch
        rollout_steps: Count

    settings: Settings
    actions = (Discrete,)

    def __init__(self, settings: Settings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self.critic = parts.action_values()
        self.critic_optimizer = parts.optimizer(self.critic.network)
        self.noise_kind, self.noise_shape = "exponential", (1, parts.choices.counts[0])

    def feed(self) -> Rollouts:
        return Rollouts(self.settings.rollout_steps)

    def log_probs(self, q: Tensor) -> Tensor:
        """log softmax(Q / temperature), [member, sample, action]."""
        return (q / self.settings.temperature.unsqueeze(-1)).log_softmax(-1)

    def act(self, obs: Tensor, noise: Tensor) -> Tensor:
        return Categorical(self.log_probs(self.critic(obs)).unsqueeze(2)).sample(noise)

    def best_action(self, obs: Tensor) -> Tensor:
        return self.critic(obs).argmax(-1, keepdim=True).float()

    def appraise(self, obs: Tensor) -> Appraisal:
        """Optional: it lets `rlrun explain` show values and chances."""
        q = self.critic(obs)
        log_probs = self.log_probs(q)
        expected_q = (log_probs.exp() * q).sum(-1)
        return Appraisal(q.amax(-1), expected_q, Categorical(log_probs.unsqueeze(2)), q=q)

    def update(self, batch: Rollout) -> Metrics:
        next_value = self.appraise(batch.next_obs).bootstrap
        q = pick(self.critic(batch.obs), batch.action)
        delta = td_target(batch, next_value, self.settings.gamma) - q
        step = self.descend(critic=batch.mean(delta.square()))
        return step | {"td_delta": delta, "critic/q_mean": q}
