"""Plays one episode in an env that renders, with no display."""

import os
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.errors import Refusal
from rlrun.output import require_extra
from rlrun.policies.policy import Policy
from rlrun.policies.scoring import play

DEFAULT_FPS = 30
# Lets pygame and MuJoCo draw without a display.
OFFSCREEN = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
} | ({"MUJOCO_GL": "egl"} if sys.platform == "linux" else {})


def render_modes(policy: Policy) -> list[str]:
    with closing(policy.make_env()) as plain:
        return list(plain.metadata.get("render_modes", ()))


def frames_per_second(env: gym.Env) -> float:
    return env.metadata.get("render_fps") or DEFAULT_FPS


def watch(policy: Policy, seed: int, render_mode: str, *wrappers: Mapping[str, Any]) -> None:
    """Play the first of the episodes that `play` gives for this seed, inside more wrappers."""
    for name, value in OFFSCREEN.items():
        os.environ.setdefault(name, value)
    env = policy.settings.env
    kwargs = {**env.kwargs, "render_mode": render_mode}
    env = replace(env, kwargs=kwargs, wrappers=(*env.wrappers, *wrappers))
    play(replace(policy, settings=replace(policy.settings, env=env)), 1, seed)


def picture(env: gym.Env) -> np.ndarray:
    """The frame of an env in the mode "rgb_array"."""
    try:
        frame = np.ascontiguousarray(env.render())
    except gym.error.DependencyNotInstalled:
        require_extra("video")
        raise
    if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
        raise Refusal(
            "The env's render() must return uint8 [height, width, 3],"
            f" not {frame.dtype} {list(frame.shape)}."
        )
    return frame
