"""From live objects to a snapshot."""

import json
import logging
import types
import warnings
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.envs.state.objects import (
    ABSENT,
    REMAKERS,
    Node,
    Origin,
    Root,
    Snapshot,
    checksum,
    is_written_in_python,
    memory_owner,
    name_of,
)
from rlrun.usercode.modules import is_local, is_stock, package_of
from rlrun.usercode.objects import attributes, is_generator, is_torch
from rlrun.usercode.seeding import generator_state

# From these sizes on, what is still as it was made is kept as a checksum: a data set, for one.
BULKY_ITEMS, BULKY_BYTES = 256, 2**16
SCALARS = (type(None), bool, int, float, str)
STATELESS = (types.ModuleType, logging.Logger, gym.envs.registration.EnvSpec)
COLLECTIONS = (list, deque, set, tuple, frozenset)


def note_origin(roots: Mapping[str, Root]) -> Origin:
    _Writer(roots, origin := Origin(), is_new=True).snapshot()
    return origin


def capture(roots: Mapping[str, Root], origin: Origin | None = None) -> Snapshot:
    return _Writer(roots, origin or Origin(), is_new=False).snapshot()


class _Writer:
    def __init__(self, roots: Mapping[str, Root], origin: Origin, is_new: bool) -> None:
        self.roots, self.origin, self.is_new = roots, origin, is_new
        self.content = bytearray()
        self.paths = {id(root.owner): (path, root.owner) for path, root in roots.items()}
        envs = (root.owner for root in roots.values() if isinstance(root.owner, gym.Env))
        self.packages = {package_of(type(env).__module__) for env in envs}

    def snapshot(self) -> Snapshot:
        tree = {path: self.whole(root, path) for path, root in self.roots.items()}
        parts = {"tree": json.dumps(tree).encode(), "bytes": bytes(self.content)}
        return {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}

    def whole(self, root: Root, path: str) -> Node:
        if is_generator(root.owner):
            return self.describe(root.owner, path)
        # Looking into an object slows Python's access to its attributes from then on.
        own = attributes(root.owner) if root.names is None or root.names else {}
        names = own if root.names is None else [name for name in root.names if name in own]
        fields = {name: self.attribute(own[name], f"{path}.{name}") for name in sorted(names)}
        return ["object", name_of(type(root.owner)), fields]

    def attribute(self, value: Any, path: str) -> Node:
        """One that never changed, such as a port's number, is for each process to decide."""
        if type(value) in SCALARS:
            if self.is_new:
                self.origin.scalars[path] = value
            if repr(self.origin.scalars.get(path, ABSENT)) == repr(value):
                return ["as made", value]
        return self.node(value, path)

    def node(self, value: Any, path: str) -> Node:
        if type(value) in SCALARS:
            return value
        if isinstance(value, np.generic) and not value.dtype.hasobject:
            return ["number", self.array(np.asarray(value))]
        if isinstance(value, np.dtype) and not value.hasobject:
            return ["dtype", np.lib.format.dtype_to_descr(value)]
        if isinstance(value, STATELESS):
            return ["keep"]
        if isinstance(value, Enum):
            return ["named", f"{name_of(type(value))}.{value.name}"]
        if isinstance(value, type):
            return ["named", name_of(value)]
        if isinstance(value, types.MethodType):
            return ["method", self.node(value.__self__, f"{path}.__self__"), value.__name__]
        if id(value) in self.paths:
            return ["same as", self.paths[id(value)][0]]
        if not isinstance(value, tuple | frozenset | bytes):
            self.paths[id(value)] = path, value
        try:
            return self.describe(value, path)
        except Exception:  # users' objects can do anything, and a long chain of them is too deep
            return ["opaque", None]

    def describe(self, value: Any, path: str) -> Node:
        is_array = type(value) is np.ndarray and not value.dtype.hasobject
        if is_array and memory_owner(value) is not value:
            base = memory_owner(value)
            offset = value.ctypes.data - base.ctypes.data
            layout = [value.shape, _descr(value), offset, value.strides]
            return ["view", self.node(base, f"{path}.base"), *layout]
        if is_array or isinstance(value, (dict, *COLLECTIONS)):
            bulky = value.nbytes >= BULKY_BYTES if is_array else len(value) >= BULKY_ITEMS
            if bulky and (node := self.opaque(value))[1] in self.origin.constants:
                return node
        if is_array:
            return self.array(value)
        if isinstance(value, bytes | bytearray):
            return ["bytes", type(value) is bytes, value.hex()]
        if is_torch(value) and value.is_cpu and not value.requires_grad:
            with suppress(TypeError):  # a dtype that NumPy lacks
                return ["tensor", self.array(value.numpy())]
        if is_generator(value):
            bits = getattr(value, "bit_generator", None)
            state = self.in_full(generator_state(value), path)
            return ["generator", name_of(type(value)), bits and type(bits).__name__, state]
        if isinstance(value, dict):
            items = [
                [self.node(key, f"{path}.keys[{index}]"), self.node(item, f"{path}[{index}]")]
                for index, (key, item) in enumerate(value.items())
            ]
            factory = self.node(getattr(value, "default_factory", None), f"{path}.default")
            return ["dict", name_of(type(value)), factory, items]
        if isinstance(value, COLLECTIONS):
            ordered = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            items = [self.node(item, f"{path}[{index}]") for index, item in enumerate(ordered)]
            return ["items", name_of(type(value)), getattr(value, "maxlen", None), items]
        if isinstance(value, types.FunctionType):
            cells = self.whole(Root(value), path)[2] if self.is_open(value.__module__) else {}
            return ["function", name_of(value), cells]
        if self.is_plain(type(value)):
            return self.whole(Root(value), path)
        if reduced := _reduced(value):
            maker, *parts = reduced
            return ["remade", name_of(maker), self.node(tuple(parts), f"{path}.parts")]
        return self.opaque(value)

    def in_full(self, value: Any, path: str) -> Node:
        """In full, however bulky."""
        origin, self.origin = self.origin, Origin()
        is_new, self.is_new = self.is_new, False
        node = self.node(value, f"{path}.state")
        self.origin, self.is_new = origin, is_new
        return node

    def is_open(self, module: str | None) -> bool:
        return bool(module) and is_local(str(module), self.packages)

    def is_plain(self, cls: type) -> bool:
        if cls is types.SimpleNamespace:
            return True
        own = self.is_open(cls.__module__) or is_stock(cls.__module__) or issubclass(cls, gym.Env)
        return own and is_written_in_python(cls)

    def opaque(self, value: Any) -> Node:
        digest = checksum(value, self.origin.inside_constants if self.is_new else None)
        if self.is_new and digest is not None:
            self.origin.constants[digest] = value
        return ["opaque", digest]

    def array(self, array: np.ndarray) -> Node:
        node = ["array", array.shape, _descr(array), len(self.content)]
        self.content += array.tobytes()
        return node


def _reduced(value: Any) -> tuple[Any, ...] | None:
    """What makes it, its arguments and any further state, if one of `REMAKERS` does."""
    if package_of(type(value).__module__) in {package_of(name) for name in REMAKERS}:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            reduced = value.__reduce__()
            return reduced if name_of(reduced[0]) in REMAKERS and len(reduced) <= 3 else None
    return None


def _descr(array: np.ndarray) -> Any:
    return np.lib.format.dtype_to_descr(array.dtype)
