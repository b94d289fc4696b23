"""Brings checkpoints of earlier formats up to date, in memory. Their files stay as they are."""

import json
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def migrated_header(header: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 2:
        header["circumstances"] = {"setup": {"rlrun": "0.2.0 or earlier"}, "sources": {}}
    return header


def migrated_arrays(arrays: Arrays, version: int) -> Arrays:
    if version < 2:
        arrays["learner.pixel_scale.divisor"] = np.array([255], np.float32)  # whatever the values
        for name, array in arrays.items():
            if name.startswith("envs.") and name.endswith(".rng") and array.size:
                arrays[name] = _pcg64_as_json(array)
    return arrays


def _pcg64_as_json(words: np.ndarray) -> np.ndarray:
    state, inc, has_uint32, uinteger = (int.from_bytes(row.tobytes(), "little") for row in words)
    generator = {
        "bit_generator": "PCG64",
        "state": {"state": state, "inc": inc},
        "has_uint32": has_uint32,
        "uinteger": uinteger,
    }
    return np.frombuffer(json.dumps(generator).encode(), np.uint8)
