"""The reward that an env itself pays, whatever its wrappers make of it.

A wrapper may step its env several times or not at all, by any route, may step a copy of it to look
ahead, and may swap it for another. So it is the `step` of the env's class that reports here, and a
meter counts only the calls on the one instance that it follows.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakValueDictionary

import gymnasium as gym

from rlrun.envs.contract import Breach, as_reward

_METERS: WeakValueDictionary[int, "RewardMeter"] = WeakValueDictionary()  # by their envs' ids


class RewardMeter:
    def __init__(self, env: gym.Env) -> None:
        self.env, self.core = env, None
        self.is_inside, self.pays_numbers = False, True
        self.restart()

    def restart(self) -> None:
        """After a reset, whose own steps belong to no transition."""
        self.paid = 0.0
        self.obs: Any = None  # of the last step
        if (core := self.env.unwrapped) is not self.core:
            _METERS.pop(id(self.core), None)
            self.core, _METERS[id(core)] = core, self  # type: ignore[assignment]
            cls: Any = type(core)
            if not hasattr(cls.step, "is_metered"):
                cls.step = _metered(cls.step)

    def take(self, wrapped_reward: float) -> float:
        """What was paid since the last call."""
        paid, self.paid = self.paid, 0.0
        if not paid and self.env.unwrapped is not self.core:  # swapped in mid-episode
            self.restart()
            return wrapped_reward
        return paid if self.pays_numbers else wrapped_reward


def meter_of(env: gym.Env) -> RewardMeter | None:
    return _METERS.get(id(env.unwrapped))


def _metered(step: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(step)
    def metered(core: gym.Env, *arguments: Any, **keywords: Any) -> Any:
        meter = _METERS.get(id(core))
        if meter is None or meter.is_inside:  # an env may step itself, as for an opponent's move
            return step(core, *arguments, **keywords)
        meter.is_inside = True
        try:
            result = step(core, *arguments, **keywords)
        finally:
            meter.is_inside = False
        try:
            meter.obs, reward = result[:2]
            meter.paid += reward if type(reward) is float else as_reward(reward)
        except (Breach, TypeError):  # such as a vector of rewards, which a wrapper then weighs
            meter.pays_numbers = False
        return result

    metered.is_metered = True  # type: ignore[attr-defined]
    return metered
