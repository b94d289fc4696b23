"""The reward that an env itself pays, whatever its wrappers make of it."""

from typing import Any

import gymnasium as gym

from rlrun.envs.contract import Breach, as_reward


class RewardMeter:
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
