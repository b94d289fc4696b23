"""Gymnasium's spaces, to and from the flat float arrays that the trainers use."""

from collections.abc import Callable

import numpy as np
from gymnasium import Space, spaces

from rlrun.errors import Refusal

BRIGHT = 32  # an "image" that stays below this holds codes, such as kinds of object, not light
_PLAIN = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_PLAIN_NAMES = "Box, Discrete, MultiDiscrete or MultiBinary"


def check_spaces(env_id: str, observation_space: Space, action_space: Space) -> None:
    """Refuse the spaces that have no flat form of a fixed size."""
    for part in _leaves(observation_space):
        if not isinstance(part, _PLAIN):
            raise Refusal(
                f"{env_id} has a {type(part).__name__} observation, but rlrun needs "
                f"{_PLAIN_NAMES}, alone or in a Dict or Tuple. Convert it with env.wrappers."
            )
    if not isinstance(action_space, _PLAIN):
        raise Refusal(
            f"{env_id} has {type(action_space).__name__} actions, but rlrun needs "
            f"{_PLAIN_NAMES}. Convert them with env.wrappers."
        )


def _leaves(space: Space) -> list[Space]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [space]
    parts = space.values() if isinstance(space, spaces.Dict) else space
    return [leaf for part in parts for leaf in _leaves(part)]


def obs_shape(space: Space) -> tuple[int, ...]:
    return space.shape if isinstance(space, spaces.Box) else (spaces.flatdim(space),)


def is_image(space: Space) -> bool:
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and len(space.shape) >= 2
        and bool((space.low == 0).all() and (space.high == 255).all())
    )


def action_size(space: Space) -> int:
    """The number of components in one flat action."""
    return int(np.prod(space.shape or ()))


def action_decoder(space: Space) -> Callable[[np.ndarray], np.ndarray | list[np.ndarray]]:
    """What turns finite float32 [..., components] into a flat run of members of `space`.

    The results share no memory with the input, so an env may keep or change them.
    """
    shape, dtype = space.shape or (), space.dtype
    if isinstance(space, spaces.Discrete):
        # NumPy integers, which `Discrete.contains` checks faster than Python's.
        return lambda action: action.astype(dtype).ravel()

    needs_fitting = isinstance(space, spaces.Box) and dtype != np.float32

    def decode(action: np.ndarray) -> list[np.ndarray]:
        batch = action.reshape(-1, *shape)
        if needs_fitting:
            assert isinstance(space, spaces.Box)
            batch = _fit(batch, space)
        batch = batch.astype(dtype)
        return [batch[index, ...] for index in range(len(batch))]

    return decode


def _fit(batch: np.ndarray, box: spaces.Box) -> np.ndarray:
    """Clip once more, as a bound rounded to float32 can lie just outside the real one."""
    wide = batch.astype(np.float64)
    return (wide if box.low.dtype.kind == "f" else wide.round()).clip(box.low, box.high)
