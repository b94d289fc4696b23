"""What the policy-gradient methods share: a stochastic actor, a critic V(s), and their loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from torch import Tensor

from rlrun.algos.feeds import Episodes
from rlrun.algos.trainer import Appraisal, Metrics, Scale, Trainer, Weight
from rlrun.models.actions import Choices
from rlrun.models.actors import CategoricalActor, GaussianActor, Variance
from rlrun.models.critics import VALUE_HEAD, StateValue
from rlrun.models.distributions import Distribution, Gaussian
from rlrun.models.network import Head, Network
from rlrun.models.parts import Parts
from rlrun.models.state import save_as


def policy_loss(
    policy: Distribution, action: Tensor, advantage: Tensor, entropy_weight: Tensor
) -> Tensor:
    """-log pi(a|s) A - beta H(pi), per sample, with A held fixed."""
    return -policy.log_prob(action) * advantage.detach() - entropy_weight * policy.entropy()


def critic_metrics(delta: Tensor, target: Tensor, value: Tensor) -> Metrics:
    """The one-step TD error, and how well the critic fits the target that it learns from."""
    return {"td_delta": delta, "critic/target": target, "critic/error": target - value}


class PolicyGradient(Trainer):
    @dataclass(frozen=True)
    class Settings(Trainer.Settings):
        entropy_weight: Weight
        value_weight: Weight
        variance: Variance
        initial_std: Scale
        bounded_mean: bool

    settings: Settings
    actions = (Discrete, Box, MultiDiscrete, MultiBinary)
    can_share = True

    def __init__(self, settings: Settings, parts: Parts) -> None:
        super().__init__(settings, parts)
        shared = parts.network_settings.shared

        def build(heads: Mapping[str, Head]) -> Network:
            return parts.network({**heads, **VALUE_HEAD} if shared else heads)

        self.actor: CategoricalActor | GaussianActor
        if isinstance(parts.actions, Choices):
            table = parts.network_settings.init == "table"
            self.actor = CategoricalActor(build, parts.actions, table)
            self.noise_kind = "exponential"
        else:
            self.actor = GaussianActor(
                build, parts.actions, settings.variance, settings.initial_std, settings.bounded_mean
            )
            self.noise_kind = "normal"
        self.noise_shape = self.actor.noise_shape
        self.critic = StateValue(self.actor.network if shared else parts.critic_network(VALUE_HEAD))
        self.actor_optimizer = parts.optimizer(self.actor.network)
        self.critic_optimizer = (
            self.actor_optimizer if shared else parts.critic_optimizer(self.critic.network)
        )
        save_as(self, actor=self.actor, critic=self.critic)

    def act(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.actor(obs).sample(noise)

    def best_action(self, obs: Tensor) -> Tensor:
        return self.actor(obs).mode()

    def appraise(self, obs: Tensor) -> Appraisal:
        value = self.critic(obs)
        return Appraisal(value, value, self.actor(obs))

    def policy_metrics(self, policy: Distribution) -> Metrics:
        metrics = {"policy/entropy": policy.entropy()}
        if isinstance(policy, Gaussian) and isinstance(self.actor, GaussianActor):
            metrics["policy/std"] = (policy.std * self.actor.actions.half_range).mean(-1)
        return metrics

    def idle_settings(self) -> dict[str, str]:
        if isinstance(self.actor, CategoricalActor):
            keys = ("algo.variance", "algo.initial_std", "algo.bounded_mean")
            return dict.fromkeys(keys, "the env's actions are discrete")
        idle = {}
        if self.settings.variance == "state":
            idle["algo.initial_std"] = "with algo.variance=state, a head gives the variance"
        if not self.actor.actions.bounded.any():
            idle["algo.bounded_mean"] = "the env's actions have no bounds"
        return idle


class WholeEpisode(PolicyGradient):
    """Updates once all its envs have played an episode to the end."""

    @dataclass(frozen=True)
    class Settings(PolicyGradient.Settings):
        standardize: bool
        bootstrap: bool
        reduction: Literal["mean", "sum"]

    settings: Settings

    def feed(self) -> Episodes:
        return Episodes()
