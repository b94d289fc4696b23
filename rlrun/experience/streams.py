"""Random streams. Each member owns its own, so its result never depends on its neighbours."""

import math
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum

import numpy as np
import torch
from torch import Generator, Tensor

from rlrun.algos.trainer import NoiseKind

FILL: dict[str, Callable[..., Tensor]] = {
    "normal": Tensor.normal_,
    "exponential": Tensor.exponential_,
    "uniform": Tensor.uniform_,
}
BLOCK_NUMBERS = 16_384
BLOCK_ROWS = 256


class Purpose(IntEnum):
    ENVS = 0
    EVALUATION = 1
    SAMPLING = 2
    UPDATE = 3
    DELAYED_UPDATE = 4
    WORKERS = 5


def spawn_seeds(seed: int, purpose: Purpose, count: int) -> list[int]:
    """Seeds that are independent of the run's own, of other purposes' and of other runs'."""
    return np.random.SeedSequence(seed, spawn_key=(purpose,)).generate_state(count).tolist()


def env_seeds(seed: int, num_envs: int) -> list[int]:
    """The first env takes the run's seed, as a hand-written loop would."""
    return [seed, *spawn_seeds(seed, Purpose.ENVS, num_envs - 1)]


def spawn_generators(seeds: Sequence[int], purpose: Purpose) -> list[Generator]:
    return [Generator().manual_seed(spawn_seeds(seed, purpose, 1)[0]) for seed in seeds]


class Noise:
    """Refills `out`, [member, ...], from blocks that are drawn ahead. Only the generators of
    members with an `active` env advance."""

    def __init__(
        self, kind: NoiseKind, out: Tensor, generators: Sequence[Generator], active: np.ndarray
    ) -> None:
        self.fill, self.generators, self.active = FILL[kind], generators, active
        self.out = out.numpy()
        length = min(BLOCK_ROWS, math.ceil(BLOCK_NUMBERS / max(1, out[0].numel())))
        self.block = torch.ones(len(out), length, *out.shape[1:], dtype=out.dtype)
        self.rows = list(self.block.numpy().swapaxes(0, 1))
        self.cursor = length
        self.drawn_from: dict[int, Tensor] = {}  # by member: its generator's state before its block

    def draw(self) -> None:
        if self.cursor == len(self.rows):
            self.new_block()
        self.out[...] = self.rows[self.cursor]
        self.cursor += 1

    def new_block(self) -> None:
        for member in np.flatnonzero(self.active.any(1)).tolist():
            self._fill(member)
        self.cursor = 0

    def _fill(self, member: int) -> None:
        generator = self.generators[member]
        self.drawn_from[member] = generator.get_state()
        self.fill(self.block[member], generator=generator)

    def save(self, member: int) -> dict[str, np.ndarray]:
        """Nothing, if no number has been drawn yet."""
        if member not in self.drawn_from:
            return {}
        return {"generator": self.drawn_from[member].numpy(), "cursor": np.array([self.cursor])}

    def restore(self, member: int, state: Mapping[str, np.ndarray]) -> None:
        if state:
            self.generators[member].set_state(torch.tensor(state["generator"]))
            self._fill(member)
            self.cursor = int(state["cursor"][0])
