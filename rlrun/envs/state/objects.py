"""What capturing and restoring have in common: how to look into an object."""

import io
import pickle
import random
import sys
import types
import zlib
from collections.abc import Collection
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

Snapshot = dict[str, np.ndarray]  # "tree" is JSON, and "bytes" has the content of its arrays
Node = Any  # a JSON scalar, or a list that starts with its kind

ABSENT: Any = object()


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


def attributes(owner: Any) -> dict[str, Any]:
    """A function's are the variables that it closes over."""
    found = {}
    if isinstance(owner, types.FunctionType):
        for name, cell in zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True):
            with suppress(ValueError):
                found[name] = cell.cell_contents
        return found
    for cls in () if isinstance(owner, type | types.ModuleType) else type(owner).__mro__:
        for name, slot in vars(cls).items():
            if isinstance(slot, types.MemberDescriptorType) and not name.startswith("__"):
                with suppress(AttributeError):
                    found[name] = slot.__get__(owner)
    return found | dict(vars(owner) if type(owner).__dictoffset__ else {})


def is_written_in_python(cls: type) -> bool:
    """Then an instance's attributes are all that there is to it."""
    return cls is not object and not any(
        isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
        or base.__module__ == "builtins"
        for base in cls.__mro__[:-1]
    )


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, types.FunctionType):
        owner.__closure__[owner.__code__.co_freevars.index(name)].cell_contents = value  # type: ignore[index]
    elif isinstance(owner, type):
        setattr(owner, name, value)
    else:
        object.__setattr__(owner, name, value)  # also a frozen dataclass's


def is_torch(value: Any, kind: str = "Tensor") -> bool:
    return "torch" in sys.modules and isinstance(value, getattr(sys.modules["torch"], kind))


def is_generator(value: Any) -> bool:
    kinds = (np.random.Generator, np.random.RandomState, random.Random)
    has_state = not isinstance(value, random.SystemRandom)
    return has_state and (isinstance(value, kinds) or is_torch(value, "Generator"))


def name_of(named: Any) -> str:
    return f"{named.__module__}:{named.__qualname__}"


def lookup(name: str) -> Any:
    """Only from modules that are imported already."""
    module, _, path = name.partition(":")
    return reduce(lambda a, b: getattr(a, b, ABSENT), path.split("."), sys.modules.get(module))


def memory_owner(array: np.ndarray) -> np.ndarray:
    base = array.base
    return base if type(base) is np.ndarray and base.flags.c_contiguous else array
