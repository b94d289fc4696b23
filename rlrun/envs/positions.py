"""Where a member's copies stand, as named arrays: `0.obs`, `1.obs` and so on."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rlrun.envs.interface import Position

# The position of a copy that could not be asked for one: restoring it begins a new episode.
LOST: Position = {key: np.zeros(0, np.float32) for key in ("obs", "rng", "actions")}


def join_positions(positions: Sequence[Position]) -> Position:
    return {
        f"{index}.{key}": value
        for index, position in enumerate(positions)
        for key, value in position.items()
    }


def split_position(joined: Position) -> list[Position]:
    positions: dict[int, Position] = {}
    for name, value in joined.items():
        index, _, key = name.partition(".")
        positions.setdefault(int(index), {})[key] = value
    return [positions[index] for index in sorted(positions)]


def without_episodes(joined: Position) -> Position:
    """Restoring it brings back what outlasts an episode, and then begins new ones."""
    return join_positions([position | LOST for position in split_position(joined)])


def pack_rng(state: Mapping[str, Any] | None) -> np.ndarray:
    text = "" if state is None else json.dumps(state, default=np.ndarray.tolist)
    return np.frombuffer(text.encode(), np.uint8)


def unpack_rng(packed: np.ndarray) -> Any:
    return json.loads(packed.tobytes())
