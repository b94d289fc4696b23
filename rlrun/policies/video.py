"""One episode as a GIF or an MP4. Frames stream to ffmpeg, so a long one takes no more memory."""

import math
import os
import sys
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.errors import Refusal
from rlrun.output import drafting, require_extra
from rlrun.policies.policy import Policy
from rlrun.policies.scoring import play

MAX_FPS = 50  # browsers slow a faster GIF down
DEFAULT_FPS = 30
# By suffix: ffmpeg's codec, pixel format and filter.
FORMATS = {
    "gif": (
        "gif",
        "pal8",
        "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1",
    ),
    "mp4": ("libx264", "yuv420p", "pad=ceil(iw/2)*2:ceil(ih/2)*2"),  # H.264 needs even sides
}
# Lets pygame and MuJoCo draw without a display.
OFFSCREEN = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
} | ({"MUJOCO_GL": "egl"} if sys.platform == "linux" else {})


def film(policy: Policy, seed: int, file: Path) -> None:
    """Film the first of the episodes that `play` gives for this seed."""
    kind = file.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise Refusal(f"--video {file} must end in .{' or .'.join(FORMATS)}.")
    require_extra("video")
    with closing(policy.make_env()) as plain:
        if "rgb_array" not in plain.metadata.get("render_modes", ()):
            raise Refusal(
                f'{policy.task.id} has no render mode "rgb_array", so it cannot be filmed.'
                " Leave out --video."
            )
    for name, value in OFFSCREEN.items():
        os.environ.setdefault(name, value)
    with drafting(file) as draft:
        env = policy.settings.env
        camera = {"_target_": f"{__name__}.Camera", "file": draft, "kind": kind}
        kwargs = {**env.kwargs, "render_mode": "rgb_array"}
        env = replace(env, kwargs=kwargs, wrappers=(*env.wrappers, camera))
        play(replace(policy, settings=replace(policy.settings, env=env)), 1, seed)


class Camera(gym.Wrapper):
    """Writes the env's first episode, in real time, to a file that is complete on `close`."""

    def __init__(self, env: gym.Env, file: Path, kind: str) -> None:
        super().__init__(env)
        self.file, self.kind = file, kind
        fps = env.metadata.get("render_fps") or DEFAULT_FPS
        self.stride = math.ceil(fps / MAX_FPS)
        self.fps = fps / self.stride
        self.steps = 0
        self.writer: Generator[None, np.ndarray | None] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        if self.writer is None:
            self._shoot()
        return result

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        if terminated or truncated or self.steps % self.stride == 0:
            self._shoot()
        return obs, reward, terminated, truncated, info

    def close(self) -> None:
        if self.writer is not None:
            self.writer.close()
        self.env.close()

    def _shoot(self) -> None:
        from imageio_ffmpeg import write_frames

        frame = np.ascontiguousarray(self.env.render())
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            raise Refusal(
                "For --video, the env's render() must return uint8 [height, width, 3],"
                f" not {frame.dtype} {list(frame.shape)}."
            )
        if self.writer is None:
            codec, pixels, filters = FORMATS[self.kind]
            self.writer = write_frames(
                self.file,
                (frame.shape[1], frame.shape[0]),
                fps=self.fps,
                codec=codec,
                pix_fmt_out=pixels,
                quality=None,
                macro_block_size=1,
                ffmpeg_log_level="error",
                output_params=["-vf", filters, "-f", self.kind],
            )
            self.writer.send(None)
        self.writer.send(frame)
