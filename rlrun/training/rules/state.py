"""Watches the Python state that a trainer's code can reach, and finds the line that changes it."""

import inspect
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count, islice
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from rlrun.models.network import Network
from rlrun.usercode import seeding
from rlrun.usercode.blame import BrokenRule, Line
from rlrun.usercode.modules import is_users, package_of
from rlrun.usercode.objects import attributes, is_generator

MAX_ITEMS = 1000  # that are looked at in one container
Snapshot = dict[str, object]  # by each value's path


class Drawn(str):
    """A random generator's state."""


def _drawn(generator: Any) -> Drawn:
    state = seeding.generator_state(generator)
    with np.printoptions(threshold=sys.maxsize):
        return Drawn(hash(repr(state.tolist() if isinstance(state, Tensor) else state)))


def global_generators() -> Snapshot:
    return {
        f"{name}'s global generator": _drawn(generator)
        for name, generator in seeding.global_generators().items()
        if name != seeding.UNSEEDED
    }


class PythonState:
    def __init__(self, targets: Iterable[str | None] = ()) -> None:
        """Of installed packages, only the `targets`' own count. Others have caches and counters
        that change no result, and the tapes show any that does."""
        self.packages = {package_of(target) for target in targets if target}
        self.ran: dict[CodeType, dict[str, Any]] = {}  # users' code, with its globals

    @contextmanager
    def noting_code(self) -> Iterator[None]:
        def note(frame: FrameType, event: str, _: object) -> None:
            if event == "call" and is_users(frame.f_code, self.packages):
                self.ran[frame.f_code] = frame.f_globals

        earlier = sys.getprofile()
        sys.setprofile(note)
        try:
            yield
        finally:
            sys.setprofile(earlier)

    def snapshot(self, trainer: nn.Module) -> Snapshot:
        """Of the trainer, its classes, and the globals that the code which ran has named."""
        found, seen = global_generators(), set()
        names = sorted({name for code in self.ran for name in code.co_names})
        buffers = {id(buffer) for buffer in trainer.buffers()}
        pending: deque[tuple[str, object]] = deque([("self", trainer)])
        for code, scope in self.ran.items():
            pending += [(f"{scope.get('__name__')}.{n}", v) for n, v in _some(scope, code.co_names)]
        kept = []  # so that no id is used twice
        while pending:
            path, value = pending.popleft()
            if isinstance(value, Tensor):  # the tape shows what becomes of any other tensor
                found[path] = id(value) if id(value) in buffers else None
                continue
            found[path] = _summary(value)
            if id(value) not in seen:
                seen.add(id(value))
                kept.append(value)
                pending += _parts(path, value, names)
        return found


def _some(scope: Mapping[str, Any], names: Any) -> list[tuple[str, Any]]:
    return [(name, scope[name]) for name in names if name in scope]


def _summary(value: Any) -> object:
    if is_generator(value):
        return _drawn(value)
    match value:
        case np.ndarray() | bytearray():
            return hash(bytes(value) if isinstance(value, bytearray) else value.tobytes())
        case None | int() | float() | complex() | str() | bytes() | np.generic() | count():
            return repr(value)
        case list() | tuple() | deque() | dict() | set():
            return len(value)
    return type(value).__name__


def _parts(path: str, value: Any, names: list[str]) -> list[tuple[str, object]]:
    """What a value holds. Other libraries' objects, such as loggers, are left closed."""
    if isinstance(value, dict):
        return [(f"{path}[{key!r}]", each) for key, each in islice(value.items(), MAX_ITEMS)]
    if isinstance(value, list | tuple | deque):
        return [(f"{path}[{index}]", each) for index, each in islice(enumerate(value), MAX_ITEMS)]
    if isinstance(value, MethodType | staticmethod | classmethod):
        return [(path, value.__func__)]
    if isinstance(value, ModuleType):
        own = is_users(value)
        return [(f"{path}.{name}", each) for name, each in _some(vars(value), names) if own]
    cls = value if isinstance(value, type) else type(value)
    ours = cls.__module__.startswith("rlrun.")
    if not (ours or is_users(value) or isinstance(value, nn.Module | SimpleNamespace)):
        return []
    held = attributes(value)
    if isinstance(value, FunctionType):
        held = vars(value) | {"defaults": (value.__defaults__, value.__kwdefaults__)} | held
    elif isinstance(value, nn.Module):
        held |= held.pop("_modules") | held.pop("_buffers")
    parts = [(f"{path}.{name}", each) for name, each in held.items() if not name.startswith("__")]
    return parts + [(base.__name__, base) for base in cls.__mro__ if base is not value]


def changed(before: Snapshot, after: Snapshot) -> list[str]:
    """Random generators first."""
    paths = [path for path in after | before if before.get(path, ...) != after.get(path, ...)]
    return sorted(paths, key=lambda path: not isinstance(after.get(path), Drawn))


def blame(path: str, snapshot: Callable[[], Snapshot], run: Callable[[], object]) -> BrokenRule:
    """For state that `run` changes, with the line that does so."""
    first = snapshot().get(path, ...)
    lines: list[Line] = []
    running: list[Line] = []  # in each of users' frames, the outermost first

    def watch(frame: FrameType, event: str, _: object) -> Any:
        if lines or not is_users(frame.f_code):
            return None
        if running and snapshot().get(path, ...) != first:
            lines.append(running[-1])
        here = Line(frame.f_code.co_filename, frame.f_lineno)
        if event == "call":
            running.append(here)
        elif event == "return":
            running.pop()
        else:
            running[-1] = here
        return watch

    earlier = sys.gettrace()
    sys.settrace(watch)
    try:
        run()
    finally:
        sys.settrace(earlier)
    line = lines[0] if lines else None
    if isinstance(first, Drawn):
        return BrokenRule(4, f"random numbers are drawn from {path}", line)
    return BrokenRule(2, f"the Python state {path} changes, or is bound anew", line)


def line_setting(trainer: nn.Module, name: str, otherwise: str = "class ") -> Line | None:
    """In the source of users' classes: where the attribute is set, or else the first line that
    matches `otherwise`, or else the first of all."""
    modules = list(trainer.modules())
    encoders = [m.encoder for m in modules if isinstance(m, Network) and m.encoder]
    modules += [m for encoder in encoders for m in encoder.module.modules()]
    classes = [cls for module in modules for cls in type(module).__mro__ if is_users(cls)]
    lines = []
    for cls in classes:
        with suppress(OSError, TypeError):
            source, start = inspect.getsourcelines(cls)
            lines += [(Line(inspect.getfile(cls), n), t) for n, t in enumerate(source, start)]
    parts = map(re.escape, filter(None, name.split(".")))
    setting = [rf"""\.{part}\b[^=(]*=[^=]|register_\w+\(["']{part}["']""" for part in parts]
    for pattern in (*setting, otherwise):
        if found := [line for line, text in lines if re.search(pattern, text)]:
            return found[0]
    return lines[0][0] if lines else None
