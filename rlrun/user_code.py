"""Tells users' code from libraries', imports it, and notices when it has been edited."""

import pkgutil
import site
import sys
import sysconfig
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rlrun.seeding import seeded_globals

STOCK_PACKAGES = ("gymnasium", "rlrun")
_LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    site.getusersitepackages(),
)


def package_of(name: str) -> str:
    """Of a module, or of something in it: `package.module:Class` or `package.module.Class`."""
    return name.replace(":", ".").partition(".")[0]


def is_stock(name: str) -> bool:
    return package_of(name) in STOCK_PACKAGES


def is_local(module: str) -> bool:
    """Whether it is the user's own: a file that was not installed, a script or a notebook."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if not isinstance(file, str) or is_stock(module):
        return module == "__main__"
    return not (file.startswith(_LIBRARY_FOLDERS) or "site-packages" in file)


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
