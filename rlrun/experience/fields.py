"""What a transition consists of.

Buffers, batches, checkpoints, made-up experience and the memory estimate all follow from
`transition_fields`. A further field needs a line there, an array of its name in its producer, and
a trainer that reads it from `batch.extras`.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from functools import partial
from typing import Literal

import numpy as np
from gymnasium import spaces

from rlrun.envs.interface import EnvSpec
from rlrun.models.actions import Choices, Controls

Shape = tuple[int, ...]
Examples = Callable[[np.random.Generator, Shape], np.ndarray]

DISTINCT_OBSERVATIONS = 61  # that are made up
OBSERVATION_RANGE = 4.0  # of their values, where the space allows more


class Quantity(IntEnum):
    """Observations and rewards must be finite, and are scaled before a trainer sees them."""

    OTHER = 0
    REWARD = 1
    OBSERVATION = 2


@dataclass(frozen=True)
class Field:
    """One array of a transition. In a replayed batch, a field `next_x` also comes as `last_x`,
    from the last of the n steps."""

    name: str  # also in checkpoints, so it must never change
    shape: Shape  # for one step of one env
    dtype: type[np.generic]
    _: KW_ONLY
    producer: Literal["envs", "policy"] = "envs"  # which refills an array of this name each step
    is_input: bool = False  # the policy acts on it, so what one step produces is stored by the next
    quantity: Quantity = Quantity.OTHER
    examples: Examples | None = None  # makes up values, if those for its dtype would not be valid

    def zeros(self, *leading: int) -> np.ndarray:
        return np.zeros((*leading, *self.shape), self.dtype)

    def make_up(self, rng: np.random.Generator, out: np.ndarray) -> None:
        """Fill `out`, [..., *shape], with plausible values."""
        if self.examples:
            out[...] = self.examples(rng, out.shape)
        elif np.issubdtype(self.dtype, np.floating):
            out[...] = rng.normal(size=out.shape)
        else:
            out[...] = rng.integers(2, size=out.shape)


def transition_fields(spec: EnvSpec, actions: Choices | Controls) -> tuple[Field, ...]:
    observation = partial(
        Field,
        shape=(spec.obs_size,),
        dtype=spec.obs_dtype,
        quantity=Quantity.OBSERVATION,
        examples=partial(_observations, spec),
    )
    counts = actions.counts if isinstance(actions, Choices) else None
    any_action = partial(_actions, counts)
    return (
        observation("obs", is_input=True),
        Field("action", (actions.size,), np.float32, producer="policy", examples=any_action),
        Field("reward", (), np.float32, quantity=Quantity.REWARD),
        observation("next_obs"),
        Field("terminated", (), np.bool_, examples=episode_ends),
        Field("truncated", (), np.bool_, examples=episode_ends),
    )


def transition_bytes(fields: Iterable[Field]) -> int:
    return sum(math.prod(field.shape) * np.dtype(field.dtype).itemsize for field in fields)


def episode_ends(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Made-up flags, of which one in ten is set."""
    return rng.random(shape) < 0.1


def _actions(counts: list[int] | None, rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return rng.uniform(-0.9, 0.9, shape) if counts is None else rng.integers(counts, size=shape)


def _observations(spec: EnvSpec, rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Flat ones, within the space's bounds."""
    distinct = (DISTINCT_OBSERVATIONS, spec.obs_size)
    values: np.ndarray
    if spec.is_image:
        values = rng.integers(256, size=distinct, dtype=np.uint8)
    else:
        box = spaces.flatten_space(spec.observation_space)
        assert isinstance(box, spaces.Box)
        low = np.clip(-OBSERVATION_RANGE / 2, box.low, box.high)
        values = rng.uniform(low, np.minimum(low + OBSERVATION_RANGE, box.high), distinct)
        values = values if np.issubdtype(box.dtype, np.floating) else values.round()
    return values.astype(spec.obs_dtype)[rng.integers(len(values), size=shape[:-1])]
