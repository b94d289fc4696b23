"""An episode's frames, within a fixed budget however long it lasts."""

import base64
import io
from time import process_time

import gymnasium as gym
from PIL import Image

from rlrun.policies.frames import picture

MODES = ("rgb_array", "ansi")  # in order of preference
MAX_FRAMES, MAX_CHARACTERS, MAX_SIDE = 600, 6_000_000, 600
MAX_SECONDS = 6.0  # of CPU time for the frames kept: without a GPU, MuJoCo draws slowly
SMALL_SIDE = 128  # up to here a frame is pixel art, which lossy compression would smear


class FrameSampler:
    """Keeps every `stride`th frame, and doubles the stride whenever it is full."""

    def __init__(self, mode: str, max_frames: int | None) -> None:
        """`max_frames` takes the place of the limits on number, size and time."""
        self.mode, self.max_frames, self.stride = mode, max_frames, 1
        self.frames: dict[int, str] = {}  # by the number of steps made: a data URL, or text
        self.seconds: dict[int, float] = {}

    def offer(self, env: gym.Env, steps: int, last: bool = False) -> None:
        if steps % self.stride and not last:
            return
        started = process_time()
        self.frames[steps] = _encode(env) if self.mode == "rgb_array" else str(env.render())
        self.seconds[steps] = process_time() - started if steps else 0  # the first loads a renderer
        if self._is_overfull():
            self.stride *= 2
            kept = [n for n in self.frames if n % self.stride == 0 or (last and n == steps)]
            self.frames = {n: self.frames[n] for n in kept}

    def _is_overfull(self) -> bool:
        if self.max_frames:
            return len(self.frames) > self.max_frames
        return (
            len(self.frames) > MAX_FRAMES
            or sum(map(len, self.frames.values())) > MAX_CHARACTERS
            or sum(self.seconds[n] for n in self.frames) > MAX_SECONDS
        )


def _encode(env: gym.Env) -> str:
    image, file = Image.fromarray(picture(env)), io.BytesIO()
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    image.save(file, "webp", lossless=min(image.size) <= SMALL_SIDE, quality=70, method=1)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
