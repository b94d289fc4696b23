"""Proximal policy optimization (Schulman et al., 2017).

A2C takes one gradient step on a rollout and throws it away. PPO takes many, on shuffled
minibatches. As the policy drifts from the one that acted, samples are weighted by the ratio of the
two probabilities, and clipping that ratio removes the incentive to drift far.

Deviations: as in most implementations, advantages are standardised within each minibatch, and a
rollout's updates can stop once the drift passes `target_kl`. Like the paper, it does not clip the
value loss.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from rlrun.algos.batch import Batch, Rollout
from rlrun.algos.estimators import gae, standardize, td_target
from rlrun.algos.feeds import Minibatches
from rlrun.algos.policy_gradient import PolicyGradient, critic_metrics
from rlrun.algos.trainer import Fraction, Metrics, Scale
from rlrun.settings import Count


@dataclass(frozen=True)
class Samples(Batch):
    obs: Tensor
    action: Tensor
    old_log_prob: Tensor
    advantage: Tensor
    target: Tensor


def clipped_objective(ratio: Tensor, advantage: Tensor, clip_range: Tensor) -> Tensor:
    """min(ratio A, clip(ratio, 1 - eps, 1 + eps) A), per sample."""
    clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
    return torch.minimum(ratio * advantage, clipped * advantage)


class PPO(PolicyGradient):
    @dataclass(frozen=True)
    class Settings(PolicyGradient.Settings):
        gae_lambda: Fraction
        rollout_steps: Count
        epochs: Count
        batch_size: Count
        clip_range: Scale
        standardize: bool
        target_kl: Scale | None

    settings: Settings

    def feed(self) -> Minibatches:
        settings = self.settings
        limits = {} if settings.target_kl is None else {"policy/approx_kl": settings.target_kl}
        return Minibatches(settings.rollout_steps, settings.epochs, settings.batch_size, limits)

    def prepare(self, batch: Rollout) -> tuple[Samples, Metrics]:
        """Judge the rollout once, by the networks that gathered it."""
        settings = self.settings
        policy, value = self.actor(batch.obs), self.critic(batch.obs)
        delta = td_target(batch, self.critic(batch.next_obs), settings.gamma) - value
        advantage = gae(batch, delta, settings.gamma, settings.gae_lambda)
        target = value + advantage
        old_log_prob = policy.log_prob(batch.action)
        samples = Samples(batch.valid, batch.obs, batch.action, old_log_prob, advantage, target)
        return samples, critic_metrics(delta, target, value) | self.policy_metrics(policy)

    def update(self, batch: Samples) -> Metrics:
        settings = self.settings
        policy, value = self.actor(batch.obs), self.critic(batch.obs)
        advantage = standardize(batch, batch.advantage) if settings.standardize else batch.advantage
        log_ratio = policy.log_prob(batch.action) - batch.old_log_prob
        ratio = log_ratio.exp()
        objective = clipped_objective(ratio, advantage, settings.clip_range)
        step = self.descend(
            actor=-batch.mean(objective + settings.entropy_weight * policy.entropy()),
            critic=batch.mean(settings.value_weight * (batch.target - value).square()),
        )
        return step | {
            "policy/approx_kl": ratio - 1 - log_ratio,
            "policy/clip_fraction": ((ratio - 1).abs() > settings.clip_range).float(),
        }
