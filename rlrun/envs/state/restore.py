"""From a snapshot back into live objects: in place where they match, so that what refers to them
from elsewhere still does."""

import json
import random
import sys
import types
import warnings
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from rlrun.envs.state.objects import (
    ABSENT,
    REMAKERS,
    Node,
    Origin,
    Root,
    Snapshot,
    checksum,
    lookup,
    memory_owner,
    name_of,
)
from rlrun.usercode.objects import attributes, set_attribute
from rlrun.usercode.seeding import set_generator_state


def restore(roots: Mapping[str, Root], saved: Snapshot, origin: Origin | None = None) -> list[str]:
    """Returns the paths of what cannot be shown to be as it was."""
    reader = _Reader(roots, saved["bytes"], origin or Origin())
    for path, node in json.loads(saved["tree"].tobytes()).items():
        if path not in roots:
            reader.doubts.append(path)
        elif node[0] == "object":
            reader.fill(roots[path], path, node[2])
        else:
            set_generator_state(roots[path].owner, reader.read(node[3], ABSENT, f"{path}.state"))
    return reader.doubts


class _Reader:
    """Each `read_KIND` takes the live value in that place, the path, and the rest of a node."""

    def __init__(self, roots: Mapping[str, Root], content: np.ndarray, origin: Origin) -> None:
        self.content, self.origin = content, origin
        self.values = {path: root.owner for path, root in roots.items()}
        self.taken = {id(owner) for owner in self.values.values()}
        self.doubts: list[str] = []

    def read(self, node: Node, live: Any, path: str) -> Any:
        if not isinstance(node, list):
            return node
        kind, *rest = node
        value = ABSENT
        with suppress(Exception):  # users' objects can do anything
            value = getattr(self, f"read_{kind.replace(' ', '_')}")(live, path, *rest)
        if value is ABSENT:
            self.doubts.append(path)
            value = None if live is ABSENT else live
        self.values[path] = value
        return value

    def take(self, live: Any, kind: Any) -> bool:
        """Whether the live value can be changed into the saved one. Each can be only once."""
        free = id(live) not in self.taken and id(live) not in self.origin.inside_constants
        if free and type(live) is kind:
            self.taken.add(id(live))
        return free and type(live) is kind

    def fill(self, root: Root, path: str, fields: Mapping[str, Node]) -> Any:
        self.values[path] = owner = root.owner
        own = attributes(owner)
        for name, node in fields.items():
            live = own.get(name, ABSENT)
            if (value := self.read(node, live, f"{path}.{name}")) is not live:
                set_attribute(owner, name, value)
        if root.names is None:
            for name in own.keys() - fields.keys():
                object.__delattr__(owner, name)
        return owner

    def read_as_made(self, live: Any, path: str, value: Any) -> Any:
        now = self.origin.scalars.get(path, value)
        if repr(now) != repr(value):
            self.doubts.append(path)
        return now

    def read_keep(self, live: Any, path: str) -> Any:
        return live

    def read_same_as(self, live: Any, path: str, other: str) -> Any:
        return self.values.get(other, ABSENT)

    def read_named(self, live: Any, path: str, name: str) -> Any:
        is_local_class = isinstance(live, type) and name_of(live) == name
        return live if is_local_class else lookup(name)

    def read_method(self, live: Any, path: str, owner: Node, name: str) -> Any:
        bound = getattr(live, "__self__", ABSENT)
        owner = self.read(owner, bound, f"{path}.__self__")
        return live if owner is bound and live.__name__ == name else getattr(owner, name, ABSENT)

    def read_function(self, live: Any, path: str, name: str, cells: Mapping[str, Node]) -> Any:
        if isinstance(live, types.FunctionType) and name_of(live) == name:
            return self.fill(Root(live, cells), path, cells)
        return lookup(name)

    def read_opaque(self, live: Any, path: str, digest: int | None) -> Any:
        candidates = (live, self.origin.constants.get(digest, ABSENT)) if digest else ()
        free = (each for each in candidates if id(each) not in self.taken)
        found = next((each for each in free if checksum(each) == digest), ABSENT)
        self.taken.add(id(found))
        return found

    def read_remade(self, live: Any, path: str, name: str, parts: Node) -> Any:
        doubts = len(self.doubts)
        arguments, *state = self.read(parts, ABSENT, f"{path}.parts")
        if name not in REMAKERS or len(self.doubts) > doubts:
            return ABSENT
        value = lookup(name)(*arguments)
        if state and state[0] is not None:
            with warnings.catch_warnings(action="ignore"):
                value.__setstate__(*state)
        return value

    def read_bytes(self, live: Any, path: str, is_frozen: bool, digits: str) -> Any:
        return (bytes if is_frozen else bytearray).fromhex(digits)

    def read_number(self, live: Any, path: str, array: Node) -> Any:
        return self.read(array, ABSENT, path)[()]

    def read_dtype(self, live: Any, path: str, descr: Any) -> Any:
        return _dtype(descr)

    def read_array(self, live: Any, path: str, shape: list[int], descr: Any, start: int) -> Any:
        saved = np.ndarray(shape, _dtype(descr), self.content, start).copy()
        if type(live) is not np.ndarray or (live.shape, live.dtype) != (saved.shape, saved.dtype):
            return saved
        if not (
            live.flags.writeable and memory_owner(live) is live and self.take(live, np.ndarray)
        ):
            return saved
        live[...] = saved
        return live

    def read_view(
        self, live: Any, path: str, base: Node, shape: list[int], descr: Any, *layout: Any
    ) -> Any:
        doubts = len(self.doubts)
        base = self.read(base, getattr(live, "base", ABSENT), f"{path}.base")
        if len(self.doubts) > doubts or not isinstance(base, np.ndarray):
            return ABSENT
        return np.ndarray(shape, _dtype(descr), base, *layout)

    def read_tensor(self, live: Any, path: str, array: Node) -> Any:
        torch = sys.modules["torch"]
        saved = torch.from_numpy(self.read(array, ABSENT, path))
        fits = self.take(live, torch.Tensor) and (live.shape, live.dtype) == (
            saved.shape,
            saved.dtype,
        )
        return live.copy_(saved) if fits else saved

    def read_generator(self, live: Any, path: str, name: str, bits: str | None, state: Node) -> Any:
        cls, state = lookup(name), self.read(state, ABSENT, f"{path}.state")
        if not (self.take(live, cls) and bits in (None, _bits_name(live))):
            if cls is np.random.Generator and _is_a(
                lookup(f"numpy.random:{bits}"), np.random.BitGenerator
            ):
                live = cls(lookup(f"numpy.random:{bits}")(0))
            elif cls in (np.random.RandomState, random.Random, lookup("torch:Generator")):
                live = cls() if name.startswith("torch") else cls(0)
            else:
                return ABSENT
        set_generator_state(live, state)
        return live

    def read_dict(self, live: Any, path: str, name: str, factory: Node, items: list[Node]) -> Any:
        cls = _class(name, live)
        if not _is_a(cls, dict):
            return ABSENT
        old = dict(live) if isinstance(live, dict) else {}
        self.values[path] = new = live if self.take(live, cls) else cls.__new__(cls)
        factory = self.read(factory, getattr(live, "default_factory", None), f"{path}.default")
        if isinstance(new, defaultdict):
            new.default_factory = factory
        pairs = []
        for index, (key, item) in enumerate(items):
            key = self.read(key, ABSENT, f"{path}.keys[{index}]")
            pairs.append((key, self.read(item, old.get(key, ABSENT), f"{path}[{index}]")))
        new.clear()
        for key, item in pairs:
            new[key] = item
        return new

    def read_items(
        self, live: Any, path: str, name: str, maxlen: int | None, items: list[Node]
    ) -> Any:
        cls = _class(name, live)
        if not _is_a(cls, list | deque | set | tuple | frozenset):
            return ABSENT
        old = dict(enumerate(live)) if isinstance(live, list | deque | tuple) else {}
        if is_mutable := issubclass(cls, list | deque | set):
            if not (getattr(live, "maxlen", None) == maxlen and self.take(live, cls)):
                live = deque(maxlen=maxlen) if cls is deque else cls.__new__(cls)
            self.values[path] = live
        new = [self.read(n, old.get(i, ABSENT), f"{path}[{i}]") for i, n in enumerate(items)]
        if not is_mutable:
            return (tuple if issubclass(cls, tuple) else frozenset).__new__(cls, new)
        live.clear()
        (live.update if isinstance(live, set) else live.extend)(new)
        return live

    def read_object(self, live: Any, path: str, name: str, fields: Mapping[str, Node]) -> Any:
        cls = _class(name, live)
        if self.take(live, cls):
            return self.fill(Root(live), path, fields)
        if not _is_a(cls, object):
            return ABSENT
        new = types.SimpleNamespace() if cls is types.SimpleNamespace else object.__new__(cls)
        return self.fill(Root(new), path, fields)


def _class(name: str, live: Any) -> Any:
    """The live value's comes first, as a class that a function defines cannot be looked up."""
    return type(live) if name_of(type(live)) == name else lookup(name)


def _is_a(cls: Any, kind: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, kind)


def _bits_name(generator: Any) -> str:
    return type(getattr(generator, "bit_generator", None)).__name__


def _dtype(descr: Any) -> np.dtype:
    """JSON has made lists of a record's tuples."""
    fields: Any = descr if isinstance(descr, str) else [tuple(field) for field in descr]
    return np.lib.format.descr_to_dtype(fields)
