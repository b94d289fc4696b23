"""Brings checkpoints of earlier formats up to date, in memory. Their files stay as they are."""

import json
import re
from collections.abc import Container
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]

# Format 1 named the learner's arrays by their attribute paths, and had no groups. A path of a
# user's trainer does not tell its group, so these lead from today's name to the paths it may have.
FORMAT_1_PATHS = {
    r"weights\.(.+)": (r"trainer.\1.network.weights", r"trainer.\1.weights", r"trainer.\1"),
    r"optimizers\.(.+)\.(\w+)": (r"trainer.\1.rule.\2", r"trainer.\1.\2"),
    r"normalization\.(obs|return)\.(\w+)": (r"\1_moments.\2",),
    r"clock\.(\w+)": (r"trainer.clock.\1",),
}


def migrated_header(header: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 2:
        header["circumstances"] = {"setup": {"rlrun": "0.2.0 or earlier"}, "sources": {}}
    return header


def migrated_arrays(arrays: Arrays, version: int) -> Arrays:
    if version < 2:
        # Pixels were divided by 255, whatever their values.
        arrays["learner.normalization.pixels.divisor"] = np.array([255], np.float32)
        for name, array in arrays.items():
            if name.startswith("envs.") and name.endswith(".rng") and array.size:
                arrays[name] = _pcg64_as_json(array)
    return arrays


def stored_name(name: str, version: int, stored: Container[str]) -> str:
    """Of the array that has this name today, in a file that holds the `stored` ones."""
    if version < 2:
        for pattern, paths in FORMAT_1_PATHS.items():
            if match := re.fullmatch(rf"learner\.{pattern}", name):
                names = (f"learner.{match.expand(path)}" for path in paths)
                return next((each for each in names if each in stored), name)
    return name


def _pcg64_as_json(words: np.ndarray) -> np.ndarray:
    state, inc, has_uint32, uinteger = (int.from_bytes(row.tobytes(), "little") for row in words)
    generator = {
        "bit_generator": "PCG64",
        "state": {"state": state, "inc": inc},
        "has_uint32": has_uint32,
        "uinteger": uinteger,
    }
    return np.frombuffer(json.dumps(generator).encode(), np.uint8)
