"""Checks what an env returns against its spaces, and turns it into flat arrays and numbers.

What loses nothing is let through: another dtype, a list, a spare axis of length 1, a value past
a Box's bounds. What NumPy would silently broadcast, round or wrap around is a `Breach`.
"""

import re
import reprlib
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlrun.envs.spaces import BRIGHT, is_image

Reader = Callable[[Any], np.ndarray]

API = (
    "reset(self, *, seed=None, options=None) must return (observation, info), and step must return"
    " (observation, reward, terminated, truncated, info)."
)
# What Python says when Gymnasium's wrappers or rlrun call a reset or a step of another form.
_OTHER_API = re.compile(
    r"values to unpack|cannot unpack non-iterable|reset\(\) got an unexpected keyword"
)
# Made once, as they are needed at every step.
_FLAGS, _INTEGERS, _NUMBERS = (
    (bool, np.bool_, type(None)),
    (int, np.integer),
    (float, int, np.floating, np.integer),
)
_SEQUENCES, _INFOS = (tuple, list), (dict, Mapping, type(None))
_CALLERS = ("gymnasium.wrappers", "gymnasium.core", "rlrun.")


class Breach(ValueError):
    """The message names the value, the space and the fix."""


def explained(error: BaseException) -> BaseException:
    """An error of a call to reset or step, as a `Breach` if the call's form was to blame."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if _OTHER_API.search(str(error)) and frame.f_globals["__name__"].startswith(_CALLERS):
        return Breach(f"does not follow Gymnasium's API; the old Gym's differs ({error}). {API}")
    return error


def first_obs(result: Any) -> Any:
    """From what reset returned."""
    is_pair = isinstance(result, _SEQUENCES) and len(result) == 2
    if not (is_pair and isinstance(result[1], _INFOS)):
        raise Breach(f"returned {_shown(result)} from reset, as in the old Gym API. {API}")
    return result[0]


def as_reward(reward: Any) -> float:
    if isinstance(reward, _NUMBERS):
        return float(reward)
    array = _numbers(reward)
    if array is None or array.size != 1:
        raise Breach(f"returned the reward {_shown(reward)}. Return one number.")
    return float(array.item())


def as_flag(flag: Any, name: str) -> bool:
    if isinstance(flag, _FLAGS):
        return bool(flag)
    array = _numbers(flag)
    if array is None or array.size != 1 or array.item() not in (0, 1):
        raise Breach(f"returned {_shown(flag)} as {name}, which must be True or False. {API}")
    return bool(array.item())


def obs_reader(space: Space, name: str = "the observation") -> Reader:
    """From an observation to a Box's own shape, or else to what `spaces.flatten` gives."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return _parts_reader(space, name)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _choices_reader(space, name)
    if isinstance(space, spaces.MultiBinary):
        return lambda obs: _whole(obs, space, name, 0, 1).ravel()
    assert isinstance(space, spaces.Box)
    if is_image(space):
        return _Pixels(space, name)
    if space.low.dtype.kind == "f":
        return lambda obs: _shaped(obs, space, name)
    return lambda obs: _whole(obs, space, name, -np.inf, np.inf)


def _parts_reader(space: spaces.Dict | spaces.Tuple, name: str) -> Reader:
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    readers = {key: obs_reader(part, f"{name}[{key!r}]") for key, part in parts}

    def read(obs: Any) -> np.ndarray:
        try:
            values = [obs[key] for key in readers]
            fits = isinstance(space, spaces.Dict) or len(obs) == len(space)
        except (IndexError, KeyError, TypeError):
            fits = False
        if not fits:
            raise _breach(obs, space, name, f"it needs just the parts {list(readers)}")
        pairs = zip(readers.values(), values, strict=True)
        return np.concatenate([reader(value).ravel() for reader, value in pairs])

    return read


def _choices_reader(space: spaces.Discrete | spaces.MultiDiscrete, name: str) -> Reader:
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    low, high = space.start, space.start + counts - 1
    size = int(np.sum(counts))
    offsets = np.cumsum(counts) - np.ravel(counts) - np.ravel(low)
    plain = range(int(low), int(high) + 1) if isinstance(space, spaces.Discrete) else range(0)

    def read(obs: Any) -> np.ndarray:
        one_hot = np.zeros(size, np.float32)
        if isinstance(obs, _INTEGERS) and int(obs) in plain:
            one_hot[int(obs) - plain.start] = 1
        else:
            one_hot[offsets + _whole(obs, space, name, low, high).ravel().astype(int)] = 1
        return one_hot

    return read


class _Pixels:
    """Fractions are dropped, which costs a bright picture nothing and a dim one everything."""

    def __init__(self, space: spaces.Box, name: str) -> None:
        self.space, self.name, self.was_bright = space, name, False

    def __call__(self, obs: Any) -> np.ndarray:
        array = _shaped(obs, self.space, self.name)
        if array.dtype == np.uint8:
            return array
        low, high = array.min(), array.max()
        self.was_bright |= high >= BRIGHT
        if not (-1 < low <= high < 256 and (self.was_bright or not (array % 1).any())):
            why = f"its {array.dtype} values, from {low:.3g} to {high:.3g}, do not survive as uint8"
            raise _breach(obs, self.space, self.name, why, "Scale it to 0..255")
        return array.astype(np.uint8)


def _whole(obs: Any, space: Space, name: str, low: Any, high: Any) -> np.ndarray:
    array = _shaped(obs, space, name)
    if array.dtype.kind == "f" and (array % 1).any():
        raise _breach(obs, space, name, f"it is {array.dtype}, with values that are not whole")
    if ((array < low) | (array > high)).any():
        raise _breach(obs, space, name, f"its values must run from {low} to {high}")
    return array


def _shaped(obs: Any, space: Space, name: str) -> np.ndarray:
    array = _numbers(obs)
    if array is None:
        raise _breach(obs, space, name, "it is not an array of numbers")
    if array.shape == space.shape:
        return array
    if array.squeeze().shape != tuple(length for length in space.shape or () if length != 1):
        raise _breach(obs, space, name, f"its shape is {array.shape}, not {space.shape}")
    return array.reshape(space.shape or ())


def _numbers(value: Any) -> np.ndarray | None:
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    try:
        array = np.asarray(value.detach() if hasattr(value, "detach") else value)
        if array.dtype == object and not any(isinstance(x, str | None) for x in array.flat):
            array = array.astype(float)  # as a row of a DataFrame with mixed columns is
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "biuf" else None


def _breach(obs: Any, space: Space, name: str, why: str, fix: str = "Correct it") -> Breach:
    return Breach(
        f"returned {_shown(obs)} as {name}, which is not in its space, {_short(str(space))}:"
        f" {why}. {fix}, or declare an observation_space that holds it."
    )


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return _short(np.array2string(value, threshold=8, edgeitems=1, precision=3))
    return _short(str(value) if isinstance(value, Space | np.generic) else reprlib.repr(value))


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 80 else f"{text[:77]}..."
