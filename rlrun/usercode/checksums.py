"""Notices when users' source files have been edited."""

import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from rlrun.usercode.modules import is_local


def local_modules() -> list[str]:
    return [name for name in list(sys.modules) if not name.startswith("__") and is_local(name)]


def source_checksums(modules: Iterable[str]) -> dict[str, int | None]:
    return {name: _checksum(name) for name in sorted(modules)}


@cache  # a file that is edited later is not the one that this process runs
def _checksum(module: str) -> int | None:
    with suppress(AttributeError, ImportError, OSError, TypeError, ValueError):
        return zlib.crc32(Path(find_spec(module).origin).read_bytes())  # type: ignore[union-attr,arg-type]
    return None
