"""Numba, for the loops that run between two calls into torch."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numba
import numpy as np

# Numba imports scipy.linalg only to see whether it is there, which takes a tenth of a start-up.
_PROBED = "scipy.linalg.cython_blas"
if _PROBED not in sys.modules:
    sys.modules[_PROBED] = None  # type: ignore[assignment]
    import_module("numba.np.arraymath")
    del sys.modules[_PROBED]

njit = numba.njit


def bind(function: Any, *arrays: np.ndarray, integers: int = 0) -> Callable[..., Any]:
    """`function` with its first arguments fixed, and some integers to follow. It is compiled now,
    not while training is timed, and its calls skip numba's look at each argument's type."""
    if not numba.config.DISABLE_JIT:
        function = function.compile((*map(numba.typeof, arrays), *[numba.int64] * integers))
    return partial(function, *arrays)
