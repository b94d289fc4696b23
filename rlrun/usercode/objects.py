"""Looks into users' objects: their attributes, and whether they are tensors or generators."""

import random
import sys
import types
from contextlib import suppress
from typing import Any

import numpy as np


def attributes(owner: Any) -> dict[str, Any]:
    """A function's include its default arguments and the variables that it closes over."""
    found = {}
    if isinstance(owner, types.FunctionType):
        for name, cell in zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True):
            with suppress(ValueError):
                found[name] = cell.cell_contents
        found |= {name: each for name, each in vars(owner).items() if not name.startswith("__")}
        return found | ({"__defaults__": owner.__defaults__} if owner.__defaults__ else {})
    for cls in () if isinstance(owner, type | types.ModuleType) else type(owner).__mro__:
        for name, member in vars(cls).items():
            if isinstance(member, types.MemberDescriptorType) and not name.startswith("__"):
                with suppress(AttributeError):
                    found[name] = member.__get__(owner)
    return found | dict(vars(owner) if type(owner).__dictoffset__ else {})


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, types.FunctionType) and name in owner.__code__.co_freevars:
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
