"""A run's settings, frozen and typed. Defaults and their explanations live in `conf/`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal


@dataclass(frozen=True)
class Range:
    """The finite values that a number may take."""

    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False


Count = Annotated[int, Range(1)]
Whole = Annotated[int, Range(0)]
Finite = Annotated[float, Range()]
Positive = Annotated[float, Range(0, open_low=True)]
NonNegative = Annotated[float, Range(0)]
Decay = Annotated[float, Range(0, 1, open_high=True)]


@dataclass(frozen=True)
class AlgoSettings:
    """The values for a trainer's own `Settings` class, checked against it."""

    name: str
    target: str | None  # `_target_`: a user's trainer class
    scalars: Mapping[str, float]  # fields typed as tensors: each member has its own value
    fixed: Mapping[str, Any]  # all other fields: members share them


@dataclass(frozen=True)
class EnvSettings:
    id: str
    kwargs: Mapping[str, Any]
    num_envs: Count
    wrappers: tuple[Mapping[str, Any], ...]  # each a `_target_` and its keyword arguments
    max_episode_steps: Count | None
    randomize: Mapping[str, tuple[Finite, Finite]]
    normalize_obs: bool
    normalize_reward: bool
    reward_scale: Positive
    backend: Literal["auto", "gymnasium", "async"]


@dataclass(frozen=True)
class NetworkSettings:
    hidden: tuple[Count, ...]
    critic_hidden: tuple[Count, ...] | None
    activation: Literal["tanh", "relu", "leaky_relu"]
    norm: Literal["none", "layer"]
    affine: bool
    init: Literal["pytorch", "orthogonal", "sparse", "table"]
    shared: bool
    dueling: bool
    target: str | None  # `_target_`: an nn.Module that turns observations into features
    kwargs: Mapping[str, Any]

    @property
    def critic_widths(self) -> tuple[int, ...]:
        return self.hidden if self.critic_hidden is None else self.critic_hidden

    @property
    def widest_layer(self) -> int:
        return max((*self.hidden, *self.critic_widths), default=0)


@dataclass(frozen=True)
class OptimizerSettings:
    name: str
    lr: NonNegative
    critic_lr: NonNegative
    schedule: Literal["constant", "linear", "cosine"]
    max_grad_norm: Positive | None


@dataclass(frozen=True)
class AdamSettings(OptimizerSettings):
    beta1: Decay
    beta2: Decay
    eps: Positive


@dataclass(frozen=True)
class AdamWSettings(AdamSettings):
    weight_decay: NonNegative


@dataclass(frozen=True)
class RMSpropSettings(OptimizerSettings):
    alpha: Decay
    eps: Positive


@dataclass(frozen=True)
class SGDSettings(OptimizerSettings):
    momentum: Decay


OPTIMIZER_SETTINGS: dict[str, type[OptimizerSettings]] = {
    "adam": AdamSettings,
    "adamax": AdamSettings,
    "adamw": AdamWSettings,
    "rmsprop": RMSpropSettings,
    "sgd": SGDSettings,
}


@dataclass(frozen=True)
class SolvedSettings:
    stop: bool
    threshold: Finite | None
    window: Count
    smoothing: Decay | None
    start: Finite


@dataclass(frozen=True)
class EvalSettings:
    episodes: Annotated[int, Range(0, 10**6)]
    every_steps: Count | None
    max_episode_steps: Count


@dataclass(frozen=True)
class LogSettings:
    every_steps: Count
    figures: bool


@dataclass(frozen=True)
class CheckpointSettings:
    every_seconds: Positive
    max_time_share: Annotated[float, Range(0, 1, open_low=True)]


@dataclass(frozen=True)
class RunSettings:
    algo: AlgoSettings
    env: EnvSettings
    network: NetworkSettings
    optimizer: OptimizerSettings
    seed: Annotated[int, Range(0, 2**32 - 1)]
    total_steps: Annotated[int, Range(1, 10**15)]
    max_episodes: Count | None
    solved: SolvedSettings
    eval: EvalSettings
    log: LogSettings
    checkpoint: CheckpointSettings
    engine: Literal["auto", "eager", "compiled"]
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["fp32", "bf16"]
    workers: Count | None

    def is_finished(self, steps: int, episodes: int, solved: bool) -> bool:
        return (
            steps >= self.total_steps
            or episodes >= (self.max_episodes or math.inf)
            or (self.solved.stop and solved)
        )

    def learner_structure(self) -> str:
        """All that shapes the networks and their update, without the per-member numbers."""
        algo = replace(self.algo, scalars=dict.fromkeys(self.algo.scalars, 0.0))
        optimizer = [
            value
            for field in fields(self.optimizer)
            if isinstance(value := getattr(self.optimizer, field.name), str)
        ]
        env = (self.env.num_envs, self.env.normalize_obs, self.env.normalize_reward)
        return repr((algo, self.network, optimizer, env, self.precision))

    def structure(self) -> str:
        """Equal for runs that can train together as members of one chunk."""
        env = replace(self.env, reward_scale=1.0)
        loop = (self.total_steps, self.eval, self.checkpoint, self.engine, self.device)
        return repr((self.learner_structure(), env, loop))


@dataclass(frozen=True)
class Job:
    """One run: what to train and where its records go."""

    settings: RunSettings
    config: Mapping[str, Any]  # the resolved config as plain containers, for HParams
    folder: Path
