"""What capturing and restoring have in common."""

import io
import pickle
import sys
import types
import zlib
from collections.abc import Collection
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rlrun.usercode.objects import is_torch

Snapshot = dict[str, np.ndarray]  # "tree" is JSON, and "bytes" has the content of its arrays
Node = Any  # a JSON scalar, or a list that starts with its kind

ABSENT: Any = object()
# They make a value anew from what its `__reduce__` gave. Nothing else is called.
REMAKERS = (
    *(f"datetime:{name}" for name in ("date", "datetime", "time", "timedelta", "timezone")),
    *(f"itertools:{name}" for name in ("count", "cycle", "repeat")),
    *(
        "builtins:iter",
        "builtins:range",
        "builtins:complex",
        "decimal:Decimal",
        "fractions:Fraction",
    ),
    "pandas._libs.tslibs.timestamps:_unpickle_timestamp",
    "pandas._libs.tslibs.timedeltas:_timedelta_unpickle",
)


class Root(NamedTuple):
    """An object whose state is wanted: the attributes named, or else all of them."""

    owner: Any
    names: Collection[str] | None = None


class Origin:
    """How the objects were when they had just been made."""

    def __init__(self) -> None:
        self.scalars: dict[str, Any] = {}  # by path
        self.constants: dict[int | None, Any] = {}  # bulky and opaque values, by checksum
        self.inside_constants: dict[int, Any] = {}  # by id


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A pickled tensor would hold its address."""
        return (tuple, ([value.numpy(force=True)],)) if is_torch(value) else NotImplemented


def checksum(value: Any, inside: dict[int, Any] | None = None) -> int | None:
    """None if it cannot be pickled. Its parts are added to `inside`."""
    pickler = _Pickler(stream := io.BytesIO())
    try:
        pickler.dump(value)
    except Exception:
        return None
    if inside is not None:
        inside |= pickler.memo.copy()
    return zlib.crc32(stream.getbuffer())


def is_written_in_python(cls: type) -> bool:
    """Then an instance's attributes are all that there is to it."""
    return cls is not object and not any(
        isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
        or base.__module__ == "builtins"
        for base in cls.__mro__[:-1]
    )


def name_of(named: Any) -> str:
    return f"{named.__module__}:{named.__qualname__}"


def lookup(name: str) -> Any:
    """Only from modules that are imported already."""
    module, _, path = name.partition(":")
    return reduce(lambda a, b: getattr(a, b, ABSENT), path.split("."), sys.modules.get(module))


def memory_owner(array: np.ndarray) -> np.ndarray:
    base = array.base
    return base if type(base) is np.ndarray and base.flags.c_contiguous else array
