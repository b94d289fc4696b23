"""Plays one episode in an env that renders, with no display."""

import os
import sys
import warnings
from collections.abc import Mapping
from contextlib import closing
from ctypes.util import find_library
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.errors import Refusal
from rlrun.output import require_extra
from rlrun.policies.policy import Policy
from rlrun.policies.scoring import play

DEFAULT_FPS = 30
# Lets pygame draw without a display.
OFFSCREEN = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}
HEADLESS_OPENGL = {"egl": "EGL", "osmesa": "OSMesa"}  # MuJoCo's backends, and their libraries


def headless_opengl() -> str | None:
    """MuJoCo's backend, where the choice cannot be left to Gymnasium. That tries GLFW first, and
    does not notice when it has no display to open."""
    if sys.platform != "linux":
        return None
    try:
        import glfw
    except ImportError:  # it comes with MuJoCo
        pass
    else:
        with warnings.catch_warnings(action="ignore"):
            if glfw.init():
                return None
    return next((name for name, library in HEADLESS_OPENGL.items() if find_library(library)), None)


def render_modes(policy: Policy) -> list[str]:
    with closing(policy.make_env()) as plain:
        return list(plain.metadata.get("render_modes", ()))


def frames_per_second(env: gym.Env) -> float:
    return env.metadata.get("render_fps") or DEFAULT_FPS


def watch(policy: Policy, seed: int, render_mode: str, *wrappers: Mapping[str, Any]) -> None:
    """Play the first of the episodes that `play` gives for this seed, inside more wrappers."""
    for name, value in OFFSCREEN.items():
        os.environ.setdefault(name, value)
    if "MUJOCO_GL" not in os.environ and (backend := headless_opengl()):
        os.environ["MUJOCO_GL"] = backend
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
