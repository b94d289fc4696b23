"""Finds the C++ compiler that the compiled engine needs."""

import os
import shutil
import sys
from pathlib import Path

DEFAULT_COMPILERS = {"darwin": ["clang++"], "win32": ["cl"]}


def find_compiler() -> str | None:
    """The one that CXX names, or else the first of the platform's usual ones that is installed."""
    usual = DEFAULT_COMPILERS.get(sys.platform, ["g++", "clang++"])
    names = [os.environ["CXX"]] if os.environ.get("CXX") else usual
    return next(filter(None, map(shutil.which, names)), None)


def compiler_identity() -> object:
    """Changes when the compiler is replaced or upgraded. Asking for its version would be slower."""
    if not (compiler := find_compiler()):
        return None
    status = Path(compiler).stat()
    return os.path.realpath(compiler), status.st_size, int(status.st_mtime)
