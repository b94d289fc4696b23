"""Numba, for the loops that run between two calls into torch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

njit = numba.njit
# For a loop that allocates no array and returns none. Numba then keeps no reference counts, which
# would take longer than the loop itself.
in_place = partial(numba.njit, cache=True, _nrt=False)


def bind(
    function: Any, *arrays: np.ndarray | tuple[Any, ...], integers: int = 0
) -> Callable[..., Any]:
    """`function` with its first arguments fixed, and some integers to follow. It is compiled now,
    not while training is timed, and its calls skip numba's look at each argument's type."""
    if not numba.config.DISABLE_JIT:
        function = function.compile((*map(numba.typeof, arrays), *[numba.int64] * integers))
    return partial(function, *arrays)
