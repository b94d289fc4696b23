"""An env that shows what it was given."""

import os
from pathlib import Path

import gymnasium as gym


class Reporting(gym.Env):
    """Pays the variable PAY for its one step, and leaves a note in `log_dir`."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, log_dir=None, note=""):
        self.pay = float(os.environ.get("PAY", 0))
        if log_dir:
            Path(log_dir, "note.txt").write_text(str(note))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}


gym.register("Reporting-v0", Reporting)
