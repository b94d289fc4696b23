"""Pages made in process, and envs and a trainer that only these tests need."""

import json
import re

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from support import quick, takes

import rlrun
from rlrun.algos.a2c import A2C
from rlrun.algos.trainer import Trainer
from rlrun.cli.main import dispatch


def train(folder, *overrides):
    """A key's last value counts."""
    lines = [*overrides, "engine=eager", "eval.episodes=1", f"hydra.run.dir={folder}"]
    return rlrun.train(*{line.partition("=")[0]: line for line in lines}.values())


def on_ramp(folder, algo, *changes, actions=None):
    actions = actions or ("discrete" if takes(algo, spaces.Discrete) else "box")
    env = ["env.id=explain_support:Ramp-v0", f"env.kwargs.actions={actions}"]
    tiny = [line for line in quick(algo) if not line.startswith(("env=", "env.max"))]
    return train(folder, *tiny, "total_steps=32", *env, *changes)


def explain(folder, *flags):
    """The page's file and its trace."""
    file = folder.with_suffix(".html")
    assert dispatch(["explain", str(folder), "--out", str(file), *map(str, flags)]) == 0
    return file, json.loads(re.search(r"const trace = (.*);", file.read_text("utf-8"))[1])


class Ramp(gym.Env):
    """Step t, from 1, pays t. The picture's brightness is 20 times the steps made, and the
    observation is that count and a number drawn at the reset."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(self, actions="discrete", length=5, broken=None, render_mode=None):
        self.length, self.broken, self.render_mode = length, broken, render_mode
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = {
            "discrete": spaces.Discrete(3, start=-1),
            "many": spaces.Discrete(500),
            "multi": spaces.MultiDiscrete([2, 3]),
            "box": spaces.Box(np.float32([0, -4]), np.float32([10, 4])),
            "unbounded": spaces.Box(-np.inf, np.inf, (25,)),
        }[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.drawn = 0, self.np_random.normal()
        return np.float32([0, self.drawn]), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time, self.drawn]), self.time, self.time == self.length, False, {}

    def render(self):
        if self.broken == "raises":
            raise OSError("no screen")
        if self.broken == "import":
            raise gym.error.DependencyNotInstalled("pygame is not installed")
        return np.full((9, 13, 3), 20 * self.time % 256, float if self.broken else np.uint8)


class Worded(Ramp):
    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012

    def render(self):
        return f"\x1b[41m</script><b>{self.time}</b>"


class Blind(Ramp):
    metadata = {"render_modes": []}  # noqa: RUF012


class Mute(A2C):
    """As a user's trainer that has no `appraise`."""

    appraise = Trainer.appraise


for kind in (Ramp, Worded, Blind):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=8)
gym.register("EndlessRamp-v0", Ramp, kwargs={"length": 0})
