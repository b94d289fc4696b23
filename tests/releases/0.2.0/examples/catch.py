"""Your own env: move a paddle under a falling ball, seeing only the pixels.

rlrun algo=ppo env.id=catch:Catch-v0 network=cnn total_steps=3e4
"""

from typing import Any

import gymnasium as gym
import numpy as np


class Catch(gym.Env):
    """Actions are left, stay and right. A catch pays 1 and a miss -1."""

    def __init__(self, size: int = 8) -> None:
        self.size = size
        self.observation_space = gym.spaces.Box(0, 255, (size, size), np.uint8)
        self.action_space = gym.spaces.Discrete(3, start=-1)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)  # seeds self.np_random, which makes runs repeatable
        self.ball_row = 0
        self.ball_column, self.paddle = self.np_random.integers(self.size, size=2)
        return self.picture(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.paddle = min(max(self.paddle + action, 0), self.size - 1)
        self.ball_row += 1
        landed = self.ball_row == self.size - 1
        reward = (1.0 if self.paddle == self.ball_column else -1.0) if landed else 0.0
        return self.picture(), reward, landed, False, {}

    def picture(self) -> np.ndarray:
        pixels = np.zeros((self.size, self.size), np.uint8)
        pixels[self.ball_row, self.ball_column] = pixels[-1, self.paddle] = 255
        return pixels


# The algorithms that learn from whole episodes need a time limit, even one that is never reached.
gym.register("Catch-v0", "catch:Catch", max_episode_steps=32)
