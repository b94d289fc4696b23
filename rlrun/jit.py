"""Numba's decorator, for the loops that run between two calls into torch."""

import sys
from importlib import import_module

import numba

# Numba imports scipy.linalg only to see whether it is there, which takes a tenth of a start-up.
_PROBED = "scipy.linalg.cython_blas"
if _PROBED not in sys.modules:
    sys.modules[_PROBED] = None  # type: ignore[assignment]
    import_module("numba.np.arraymath")
    del sys.modules[_PROBED]

njit = numba.njit
