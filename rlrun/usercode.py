"""Tells users' code from rlrun's and its libraries', and names the rules that it must keep."""

import inspect
import os
import pkgutil
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from rlrun.errors import Refusal
from rlrun.seeding import seeded_globals

PACKAGE = Path(__file__).parent
STDLIB = sysconfig.get_path("stdlib") + os.sep
INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\](\w+)")  # and the package's name
LIBRARIES = ("rlrun", "torch", "numpy", "numba", "gymnasium")
RULES = {
    1: "Never reduce or mix over the member axis, the first: a loss is [member], a metric "
    "[member] or [member, sample]. Use batch.mean(x), or name the axis, as in x.mean(-1).",
    2: "Keep changing state in a trainer's nn.Buffer with a member axis, and change it in place. "
    "self.clock has the step counts.",
    3: "Keep shapes fixed, with no .item() and no branch on a tensor's value: use torch.where.",
    4: "Take random numbers from the noise argument, and in a trainer's __init__ from "
    "parts.generators, which has one for each member.",
}


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}"


class BrokenRule(Refusal):
    """Without a `line`, it is the one that made the `tensor`, or else the one that is running."""

    def __init__(self, rule: int, what: str, line: Line | None = None, tensor: Any = None) -> None:
        super().__init__(rule, what)
        self.rule, self.what, self.tensor = rule, what, tensor
        self.line = line or running_line()

    def __str__(self) -> str:
        return (
            f"{self.line or 'The trainer'} breaks rule {self.rule} of docs/extending.md: "
            f"{self.what}. {RULES[self.rule]}"
        )


@cache
def is_users_file(file: str) -> bool:
    """Installed packages count too, but for those that rlrun's own trainers run on."""
    if file.startswith(("<frozen", "<string")):  # the import system, and dataclasses' methods
        return False
    if installed := INSTALLED.search(file):
        return installed[1] not in LIBRARIES
    return not file.startswith((f"{PACKAGE}{os.sep}", STDLIB))


def is_users(thing: object) -> bool:
    """Of a function, a class or an instance."""
    if isinstance(thing, FunctionType):
        return is_users_file(thing.__code__.co_filename)
    module = (thing if isinstance(thing, type) else type(thing)).__module__
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(module), "__file__", None)
    return is_users_file(file) if file else package not in (*LIBRARIES, *sys.stdlib_module_names)


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> Line | None:
    """Of users' code that rlrun has called. A script that calls rlrun is not at fault."""
    found = None
    for frame, number in frames:
        file = frame.f_code.co_filename
        if not found and is_users_file(file):
            found = Line(file, number)
        elif found and file.startswith(str(PACKAGE)):
            return found
    return None


def running_line() -> Line | None:
    return _innermost(traceback.walk_stack(inspect.currentframe()))


def raising_line(error: BaseException) -> Line | None:
    return _innermost(reversed(list(traceback.walk_tb(error.__traceback__))))


def at_line(error: BaseException) -> str:
    return f" ({line})" if (line := raising_line(error)) else ""


@contextmanager
def no_exit() -> Iterator[None]:
    """Around users' code, whose sys.exit() would end the command as if all were well."""
    try:
        yield
    except SystemExit as error:
        raise exited(error) from error


def exited(error: SystemExit) -> Refusal:
    return Refusal(
        f"The trainer or network called sys.exit({error.code!r}){at_line(error)}. Remove the "
        "call: total_steps, max_episodes and solved.stop end a run."
    )


def import_target(target: str) -> Any:
    """What its module draws while it is imported is the same in every process."""
    with no_exit(), seeded_globals(0):
        return pkgutil.resolve_name(target)


def is_patched(*classes: type) -> bool:
    """Whether a user's function or class has been put into a module, class or table of the
    packages that these classes are in."""
    package = tuple(cls.__module__.rpartition(".")[0] for cls in classes)
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(package)]
    for value in (value for module in modules for value in vars(module).values()):
        inner: Iterable[object] = ()
        if isinstance(value, type) and value.__module__.startswith(package):
            inner = vars(value).values()
        elif isinstance(value, dict) and "__import__" not in value:
            inner = value.values()
        if any(callable(each) and is_users(each) for each in (value, *inner)):
            return True
    return False


def is_plain_command() -> bool:
    """Whether this process is the `rlrun` command, and has imported installed packages only. No
    script or module of a user's can then have changed what rlrun's source says."""
    main = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
    if main.stem != "rlrun" and main.parent != PACKAGE:
        return False
    known = (str(PACKAGE), str(main), STDLIB)
    files = (getattr(m, "__dict__", {}).get("__file__") for m in list(sys.modules.values()))
    return all(f.startswith(known) or INSTALLED.search(f) for f in files if f and os.sep in f)
