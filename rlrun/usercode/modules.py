"""Tells users' code from libraries', imports it, and notices when it has been edited."""

import os
import pkgutil
import re
import sys
import sysconfig
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any

from rlrun.usercode.seeding import seeded_globals

STOCK_PACKAGES = ("gymnasium", "rlrun")
PACKAGE = Path(__file__).parents[1]
STDLIB = sysconfig.get_path("stdlib") + os.sep
INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\](\w+)")  # and the package's name
LIBRARIES = ("rlrun", "torch", "numpy", "numba", "gymnasium")


def package_of(name: str) -> str:
    """Of a module, or of something in it: `package.module:Class` or `package.module.Class`."""
    return name.replace(":", ".").partition(".")[0]


def is_stock(name: str) -> bool:
    return package_of(name) in STOCK_PACKAGES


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


def is_local(module: str) -> bool:
    """Whether it is the user's own: a file that was not installed, a script or a notebook."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if not isinstance(file, str) or is_stock(module):
        return module == "__main__"
    return is_users_file(file) and not INSTALLED.search(file)


def load(name: str) -> Any:
    """A module, or something in one. What it draws while it is imported is always the same."""
    if is_stock(name):
        return pkgutil.resolve_name(name)
    with seeded_globals(0):
        return pkgutil.resolve_name(name)


def local_modules() -> list[str]:
    return [name for name in list(sys.modules) if not name.startswith("__") and is_local(name)]


def source_checksums(modules: Iterable[str]) -> dict[str, int | None]:
    return {name: _checksum(name) for name in sorted(modules)}


@cache  # a file that is edited later is not the one that this process runs
def _checksum(module: str) -> int | None:
    with suppress(AttributeError, ImportError, OSError, TypeError, ValueError):
        return zlib.crc32(Path(find_spec(module).origin).read_bytes())  # type: ignore[union-attr,arg-type]
    return None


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
