"""Tells whose code something is, and imports it.

Code is *stock* if it is Gymnasium's or rlrun's. A name is enough to tell, before any import. Code
is *users'* unless it is Python's or in `LIBRARIES`. Of users' code, that which is not in an
installed package is *local*.
"""

import os
import pkgutil
import re
import sys
import sysconfig
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from rlrun.usercode.seeding import seeded_globals

STOCK_PACKAGES = ("gymnasium", "rlrun")
PACKAGE = Path(__file__).parents[1]
STDLIB = sysconfig.get_path("stdlib") + os.sep
_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\](\w+)")  # and the package's name
# The first two are the import system, and dataclasses' methods.
_NOT_USERS = ("<frozen", "<string", f"{PACKAGE}{os.sep}", STDLIB)
LIBRARIES = ("rlrun", "torch", "numpy", "numba", "gymnasium")


def package_of(name: str) -> str:
    """Of a module, or of something in it: `package.module:Class` or `package.module.Class`."""
    return name.replace(":", ".").partition(".")[0]


def is_stock(name: str) -> bool:
    return package_of(name) in STOCK_PACKAGES


def is_users(thing: object, packages: Collection[str] | None = None) -> bool:
    """Of a frame's code, a function, a module, a class or an instance. With `packages`, no other
    installed package counts."""
    if isinstance(thing, FunctionType):
        thing = thing.__code__
    if isinstance(thing, CodeType):
        return _is_users_file(thing.co_filename, packages)
    if isinstance(thing, ModuleType):
        return _is_users_file(vars(thing).get("__file__") or "<frozen>", packages)
    module = (thing if isinstance(thing, type) else type(thing)).__module__
    if file := getattr(sys.modules.get(module), "__file__", None):
        return _is_users_file(file, packages)
    return package_of(module) not in (*LIBRARIES, *sys.stdlib_module_names)


def is_local(module: str, packages: Collection[str] = ()) -> bool:
    """Whether it is a file that was not installed, a script or a notebook, or in `packages`."""
    if package_of(module) in packages:
        return True
    file = getattr(sys.modules.get(module), "__file__", None)
    if not isinstance(file, str) or is_stock(module):
        return module == "__main__"
    return _is_users_file(file, packages=())


def _is_users_file(file: str, packages: Collection[str] | None) -> bool:
    if package := _installed_package(file):
        return package not in LIBRARIES and (packages is None or package in packages)
    return not file.startswith(_NOT_USERS)


@cache
def _installed_package(file: str) -> str | None:
    return found[1] if (found := _INSTALLED.search(file)) else None


def load(name: str) -> Any:
    """A module, or something in one. What it draws while it is imported is always the same."""
    if is_stock(name):
        return pkgutil.resolve_name(name)
    with seeded_globals(0):
        return pkgutil.resolve_name(name)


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
    return all(f.startswith(known) or _installed_package(f) for f in files if f and os.sep in f)
