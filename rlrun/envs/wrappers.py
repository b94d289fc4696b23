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
COLLECTIONS = (list, tuple, dict)


def wrapper_chain(env: gym.Env) -> Iterator[gym.Env]:
    """From the outermost wrapper to the env itself."""
    yield env
    while isinstance(env, gym.Wrapper):
        yield (env := env.env)


def is_wrapped(env: gym.Env) -> bool:
    return any(type(link) not in TRANSPARENT for link in list(wrapper_chain(env))[:-1])


def _nested_chain(env: gym.Env, found: list[gym.Env], seen: set[int]) -> list[gym.Env]:
    """Innermost first, with the chains of the envs that it holds."""
    if id(env) not in seen:
        seen.add(id(env))
        for inner in _inner_envs(env):
            _nested_chain(inner, found, seen)
        found.append(env)
    return found


def _inner_envs(link: gym.Env) -> list[gym.Env]:
    """A link may switch between several, such as tasks. Their order ignores which one is in use."""
    wrapped = [link.env] if isinstance(link, gym.Wrapper) else []
    # Looking into an object slows Python's access to its attributes, so Gymnasium's are spared.
    if is_stock(type(link).__module__):
        return wrapped
    own = [value for name, value in attributes(link).items() if not (wrapped and name == "env")]
    named = [value for value in own if isinstance(value, gym.Env)]
    in_use = {id(env) for env in wrapped or named}
    groups = [v.values() if isinstance(v, dict) else v for v in own if isinstance(v, COLLECTIONS)]
    choices = [
        env
        for group in (*groups, named)
        if isinstance(next(iter(group), None), gym.Env) and not in_use.isdisjoint(map(id, group))
        for env in group
        if isinstance(env, gym.Env)
    ]
    return choices + wrapped


def named_chain(env: gym.Env) -> dict[str, gym.Env]:
    """By class, so that a name stays the same when a wrapper of another class is added."""
    named, uses = {}, Counter[str]()
    for link in _nested_chain(env, [], set()):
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
