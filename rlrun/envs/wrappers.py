"""The chain of an env's wrappers. Each link is a wrapper or, at the end, the env itself."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.envs.state.objects import Root
from rlrun.usercode.modules import is_stock
from rlrun.usercode.objects import attributes, is_generator

# They pass observations and rewards on as they are.
TRANSPARENT = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


def wrapper_chain(env: gym.Env) -> Iterator[gym.Env]:
    """From the outermost wrapper to the env itself."""
    yield env
    while isinstance(env, gym.Wrapper):
        yield (env := env.env)


def is_wrapped(env: gym.Env) -> bool:
    return any(type(link) not in TRANSPARENT for link in list(wrapper_chain(env))[:-1])


def _nested_chain(env: gym.Env, found: list[gym.Env]) -> list[gym.Env]:
    """Innermost first, with those of any env that it holds without being a wrapper."""
    found += reversed(list(wrapper_chain(env)))
    core = env.unwrapped
    # Looking into an object slows Python's access to its attributes, so Gymnasium's are spared.
    for held in () if is_stock(type(core).__module__) else attributes(core).values():
        if isinstance(held, gym.Env) and not any(held.unwrapped is each for each in found):
            _nested_chain(held, found)
    return found


def named_chain(env: gym.Env) -> dict[str, gym.Env]:
    """By class, so that a name stays the same when a wrapper of another class is added."""
    named, uses = {}, Counter[str]()
    for link in _nested_chain(env, []):
        uses[name := type(link).__name__] += 1
        named[name if uses[name] == 1 else f"{name}#{uses[name]}"] = link
    return named


def chain_roots(env: gym.Env, suffix: str = "") -> dict[str, Root]:
    return {name + suffix: _root(link) for name, link in named_chain(env).items()}


def _root(link: gym.Env) -> Root:
    """Of one of Gymnasium's envs only the numbers are kept; a replay brings back the rest."""
    own = attributes(link)
    if is_stock(type(link).__module__) and not isinstance(link, gym.Wrapper):
        return Root(link, [name for name, value in own.items() if _is_numeric(value)])
    return Root(link)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_numeric, value))
    return isinstance(value, int | float | np.generic | np.ndarray | None) or is_generator(value)
