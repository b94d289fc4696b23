"""Finds what an env's copies have in common: the module-level and class-level values that its
code names, and the global generators."""

import sys
import types
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from rlrun.envs.state.capture import capture
from rlrun.envs.state.objects import Root, is_written_in_python, name_of
from rlrun.envs.state.restore import restore
from rlrun.usercode.modules import is_local, is_stock, package_of
from rlrun.usercode.objects import attributes
from rlrun.usercode.seeding import global_generators

_CLASS_MACHINERY = ("_abc_impl", "_is_protocol", "metadata")


def shared_roots(makers: Iterable[Any]) -> dict[str, Root]:
    """`makers` are the classes and functions that make the env and its wrappers."""
    pending = list(makers)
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
            pending += [*attributes(value).values(), *(value.__defaults__ or ())]
            for module in _modules_within_reach(value, mentioned):
                if is_followed(module.__name__):
                    note(module.__name__, module, mentioned)
        else:
            pending.append(type(value))
    roots = {label: Root(owners[label], sorted(names[label])) for label in sorted(owners)}
    return roots | {f"<{name}>": Root(each) for name, each in global_generators().items()}


@contextmanager
def undone(makers: list[Any]) -> Iterator[None]:
    """Copies that are used inside leave no trace in what they share with others."""
    saved = capture(roots := shared_roots(makers))
    try:
        yield
    finally:
        restore(roots, saved)


def _module_of(value: Any) -> str:
    value = getattr(value, "func", value) if isinstance(value, partial) else value
    owner = value if isinstance(value, type | types.FunctionType) else type(value)
    return owner.__module__ or ""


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
