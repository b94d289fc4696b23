"""The ways in which a trainer can ask to be fed. `rlrun.training` carries them out."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor


@dataclass(frozen=True)
class Rollouts:
    """Step every env `steps` times, then call `update(rollout)`."""

    steps: int


@dataclass(frozen=True)
class Minibatches:
    """Step every env `steps` times and call `prepare(rollout)`. Then, `epochs` times over,
    shuffle the samples that it returned and call `update(minibatch)` on each part.

    `stop_above` holds limits for metrics of `update`, by tag. An update in which a metric's mean
    is above its limit is that member's last on this rollout."""

    steps: int
    epochs: int
    batch_size: int
    stop_above: Mapping[str, Tensor | float] = field(default_factory=dict)


@dataclass(frozen=True)
class Episodes:
    """Play one episode in every env, then call `update(rollout)`, padded to the time limit."""


@dataclass(frozen=True)
class Replay:
    """Step every env `steps` times, then call `update(replayed, noise)` `gradient_steps` times.
    After every `delay` updates, also call `delayed_update(replayed, noise)`."""

    steps: int
    gradient_steps: int
    batch_size: int
    buffer_size: int
    warmup_steps: int
    n_steps: int
    noise_shape: tuple[int, ...] = (0,)  # of each member's standard normal noise for `update`
    delay: int | None = None
    delayed_noise_shape: tuple[int, ...] = (0,)


@dataclass(frozen=True)
class AsyncRollouts:
    """Like `Rollouts`, in `workers` processes at once, which share the optimizers' tensors."""

    steps: int
    workers: int


Feed = Rollouts | Minibatches | Episodes | Replay | AsyncRollouts
