"""Finds what an env's copies have in common: the module-level and class-level values that its
code names, and the global generators."""

import io
import sys
import types
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from rlrun.envs.state.capture import capture, note_origin
from rlrun.envs.state.objects import Origin, Root, checksum, is_written_in_python, lookup, name_of
from rlrun.envs.state.restore import restore
from rlrun.usercode.modules import is_local, is_stock, package_of
from rlrun.usercode.objects import attributes
from rlrun.usercode.seeding import global_generators

_CACHED = type(cache(id))
_CLASS_MACHINERY = ("_abc_impl", "_is_protocol", "metadata")


def shared_roots(makers: Iterable[Any]) -> dict[str, Root]:
    """`makers` are the classes and functions that make the env and its wrappers."""
    generators = {f"<{name}>": Root(each) for name, each in global_generators().items()}
    return named_values(makers) | generators


def named_values(code: Iterable[Any]) -> dict[str, Root]:
    """By the module, class or function that holds them."""
    pending = list(code)
    packages = {package_of(_module_of(maker)) for maker in pending}
    seen: dict[int, Any] = {}
    owners: dict[str, Any] = {}
    names: defaultdict[str, set[str]] = defaultdict(set)

    def is_followed(module: str) -> bool:
        return not is_stock(module) and is_local(module, packages)

    def note(label: str, owner: Any, mentioned: Iterable[str]) -> None:
        for name in vars(owner).keys() & set(mentioned):
            pending.append(value := vars(owner)[name])
            if not name.startswith("__") and _is_data(value):
                owners[label] = owner
                names[label].add(name)

    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, staticmethod | classmethod | types.MethodType):
            pending.append(value.__func__)
        elif isinstance(value, _CACHED | types.FunctionType) and hasattr(value, "__wrapped__"):
            pending.append(value.__wrapped__)
            if isinstance(value, types.FunctionType):
                pending += attributes(value).values()
        elif isinstance(value, property):
            pending += [value.fget, value.fset]
        elif isinstance(value, partial):
            pending += [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, dict):
            pending += filter(callable, value.values())
        elif isinstance(value, types.ModuleType) or not is_followed(_module_of(value)):
            continue
        elif isinstance(value, type):
            pending += value.__bases__
            own = vars(value).keys() - _CLASS_MACHINERY if is_written_in_python(value) else ()
            note(name_of(value).replace(":", "."), value, own)
        elif isinstance(value, types.FunctionType):
            mentioned = set(_mentioned(value.__code__))
            held = attributes(value)
            pending += [*held.values(), *(value.__defaults__ or ())]
            if kept := [name for name, each in held.items() if _can_change(name, each, value)]:
                owners[label := name_of(value).replace(":", ".")] = value
                names[label].update(kept)
            for module in _modules_within_reach(value, mentioned):
                if is_followed(module.__name__):
                    note(module.__name__, module, mentioned)
        else:
            pending.append(type(value))
    return {label: Root(owners[label], sorted(names[label])) for label in sorted(owners)}


@cache
def shared_origin(*makers: Any) -> Origin:
    """As it was when first asked for. It spares `undone` the copying of a data set."""
    return note_origin(shared_roots(makers))


@contextmanager
def undone(makers: list[Any], warn: Callable[[str], None]) -> Iterator[None]:
    """Copies that are used inside leave no trace in what they share with others."""
    roots, origin = shared_roots(makers), shared_origin(*makers)
    saved = capture(roots, origin)
    try:
        yield
    finally:
        doubts = restore(roots, saved, origin)
        if doubts and checksum(capture(roots, origin)) != checksum(saved):
            warn(f"{', '.join(doubts[:3])} could not be put back")


def flush_files(roots: Mapping[str, Root]) -> None:
    """A worker is not given the time to close what a module has left open."""
    for owner, _ in roots.values():
        for value in attributes(owner).values():
            if isinstance(value, io.IOBase):
                with suppress(OSError, ValueError):
                    value.flush()


def _module_of(value: Any) -> str:
    value = getattr(value, "func", value) if isinstance(value, partial) else value
    owner = value if isinstance(value, type | types.FunctionType) else type(value)
    return owner.__module__ or ""


def _can_change(name: str, value: Any, function: types.FunctionType) -> bool:
    """Of what a function holds. What a factory's functions close over belongs to one copy."""
    if name == "__defaults__":
        return not all(isinstance(each, int | float | str | None) for each in value)
    is_of_one_copy = (
        "<locals>" in function.__qualname__ and lookup(name_of(function)) is not function
    )
    return _is_data(value) and not is_of_one_copy


def _is_data(value: Any) -> bool:
    is_code = isinstance(value, type | types.ModuleType) or hasattr(type(value), "__get__")
    return not (is_code or isinstance(value, types.BuiltinFunctionType))


def _mentioned(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _mentioned(constant)


def _modules_within_reach(function: Any, mentioned: set[str]) -> Iterator[types.ModuleType]:
    """Its own, and those that it names or imports."""
    named = [function.__globals__.get(name, sys.modules.get(name)) for name in mentioned]
    pending, seen = [sys.modules.get(function.__module__), *named], set()
    while pending:
        if isinstance(module := pending.pop(), types.ModuleType) and module not in seen:
            seen.add(module)
            yield module
            pending += [vars(module).get(name) for name in mentioned]
