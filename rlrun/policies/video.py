"""One episode as a GIF or an MP4. Frames stream to ffmpeg, so a long one takes no more memory."""

import math
from collections.abc import Generator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.errors import Refusal
from rlrun.output import drafting, require_extra
from rlrun.policies.frames import frames_per_second, picture, render_modes, watch
from rlrun.policies.policy import Policy

MAX_FPS = 50  # browsers slow a faster GIF down
# By suffix: ffmpeg's codec, pixel format and filter.
FORMATS = {
    "gif": (
        "gif",
        "pal8",
        "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1",
    ),
    "mp4": ("libx264", "yuv420p", "pad=ceil(iw/2)*2:ceil(ih/2)*2"),  # H.264 needs even sides
}


def film(policy: Policy, seed: int, file: Path) -> None:
    """Film the first of the episodes that `play` gives for this seed."""
    kind = file.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise Refusal(f"--video {file} must end in .{' or .'.join(FORMATS)}.")
    require_extra("video")
    if "rgb_array" not in render_modes(policy):
        raise Refusal(
            f'{policy.spec.id} has no render mode "rgb_array", so it cannot be filmed.'
            " Leave out --video."
        )
    with drafting(file) as draft:
        camera = {"_target_": f"{__name__}.Camera", "file": draft, "kind": kind}
        watch(policy, seed, "rgb_array", camera)


class Camera(gym.Wrapper):
    """Writes the env's first episode, in real time, to a file that is complete on `close`."""

    def __init__(self, env: gym.Env, file: Path, kind: str) -> None:
        super().__init__(env)
        self.file, self.kind = file, kind
        fps = frames_per_second(env)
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

        frame = picture(self.env)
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
