"""Fast, readable actor-critic experiments on any Gymnasium env.

The names below are imported on first use, so that the command line starts at once.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlrun.api import (
        Run,
        Search,
        Sweep,
        evaluate,
        load_policy,
        read_curves,
        resume,
        train,
        train_sweep,
        tune,
    )
    from rlrun.errors import Refusal

__all__ = [
    "Refusal",
    "Run",
    "Search",
    "Sweep",
    "evaluate",
    "load_policy",
    "read_curves",
    "resume",
    "train",
    "train_sweep",
    "tune",
]


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'rlrun' has no attribute {name!r}")
        return getattr(import_module("rlrun.api"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the package `rlrun.tune` would put it in the place of the function."""
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *__all__})


sys.modules[__name__].__class__ = _Package
