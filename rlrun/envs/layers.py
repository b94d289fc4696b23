"""An env's wrappers: what they do to its rewards, and what they learn about its observations."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.envs.contract import Breach, as_reward
from rlrun.envs.state.capture import capture
from rlrun.envs.state.objects import Root, Snapshot, checksum
from rlrun.envs.state.restore import restore
from rlrun.usercode.modules import is_stock
from rlrun.usercode.objects import attributes, is_generator

# They pass observations and rewards on as they are.
TRANSPARENT = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)
_WRAPPER_MACHINERY = ("env", "_saved_kwargs", "_cached_spec", "_metadata")


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """From the outermost wrapper to the env itself."""
    yield env
    while isinstance(env, gym.Wrapper):
        yield (env := env.env)


def is_wrapped(env: gym.Env) -> bool:
    return any(type(layer) not in TRANSPARENT for layer in list(layers(env))[:-1])


def _nested_layers(env: gym.Env, found: list[gym.Env]) -> list[gym.Env]:
    """Innermost first, with those of any env that it holds without being a wrapper."""
    found += reversed(list(layers(env)))
    core = env.unwrapped
    # Looking into an object slows Python's access to its attributes, so Gymnasium's are spared.
    for held in () if is_stock(type(core).__module__) else attributes(core).values():
        if isinstance(held, gym.Env) and not any(held.unwrapped is each for each in found):
            _nested_layers(held, found)
    return found


def named_layers(env: gym.Env) -> dict[str, gym.Env]:
    """By class, so that a name stays the same when a wrapper of another class is added."""
    named, uses = {}, Counter[str]()
    for layer in _nested_layers(env, []):
        uses[name := type(layer).__name__] += 1
        named[name if uses[name] == 1 else f"{name}#{uses[name]}"] = layer
    return named


def layer_roots(env: gym.Env, suffix: str = "") -> dict[str, Root]:
    return {name + suffix: _root(layer) for name, layer in named_layers(env).items()}


def _root(layer: gym.Env) -> Root:
    """Of one of Gymnasium's envs only the numbers are kept; a replay brings back the rest."""
    own = attributes(layer)
    if is_stock(type(layer).__module__) and not isinstance(layer, gym.Wrapper):
        return Root(layer, [name for name, value in own.items() if _is_numeric(value)])
    return Root(layer)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_numeric, value))
    return isinstance(value, int | float | np.generic | np.ndarray | None) or is_generator(value)


class Tap:
    """Stands in for the unwrapped env's `step`, and adds up what that pays. A wrapper may step
    it several times or not at all, and by any route."""

    def __init__(self, env: gym.Env) -> None:
        core: Any = env.unwrapped
        self.inner, core.step = core.step, self
        self.paid, self.is_inside, self.pays_numbers = 0.0, False, True
        self.obs: Any = None  # of the last step

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self.is_inside:  # the env steps itself, as for an opponent's move
            return self.inner(*arguments, **keywords)
        self.is_inside = True
        try:
            result = self.inner(*arguments, **keywords)
        finally:
            self.is_inside = False
        try:
            self.obs, reward = result[:2]
            self.paid += reward if isinstance(reward, float) else as_reward(reward)
        except (Breach, TypeError):  # such as a vector of rewards, which a wrapper then weighs
            self.pays_numbers = False
        return result

    def take(self, wrapped_reward: float) -> float:
        """What was paid since the last call."""
        paid, self.paid = self.paid, 0.0
        return paid if self.pays_numbers else wrapped_reward


class Preparation:
    """The wrappers that may prepare observations with what they have seen so far, as running
    statistics do. A policy needs their state as much as its own weights."""

    def __init__(self, env: gym.Env) -> None:
        self.wrappers = {n: layer for n, layer in named_layers(env).items() if _prepares(layer)}
        self.others = {n: Root(layer, ()) for n, layer in named_layers(env).items()}
        self.at_first = self._checksums()

    def _checksums(self) -> dict[tuple[str, str], int | None]:
        return {
            (label, name): checksum(capture(self.others | {label: Root(layer, [name])}))
            for label, layer in self.wrappers.items()
            for name in attributes(layer)
            if name not in _WRAPPER_MACHINERY
        }

    def learnt(self) -> Snapshot:
        """What has changed since they were made. Empty if nothing has."""
        changed = [
            key for key, now in self._checksums().items() if self.at_first.get(key, 0) != now
        ]
        roots = {
            label: Root(layer, names)
            for label, layer in self.wrappers.items()
            if (names := [name for owner, name in changed if owner == label])
        }
        return capture(self.others | roots) if roots else {}


def prepare_as_trained(env: gym.Env, learnt: Snapshot) -> None:
    if learnt:
        restore({name: Root(layer, ()) for name, layer in named_layers(env).items()}, learnt)
        for layer in filter(keeps_statistics, named_layers(env).values()):
            layer.update_running_mean = False  # type: ignore[attr-defined]


def keeps_statistics(layer: gym.Env) -> bool:
    return isinstance(layer, gym.wrappers.NormalizeObservation)


def _prepares(layer: gym.Env) -> bool:
    if not isinstance(layer, gym.Wrapper) or isinstance(
        layer, gym.RewardWrapper | gym.ActionWrapper
    ):
        return False
    return keeps_statistics(layer) or not is_stock(type(layer).__module__)
