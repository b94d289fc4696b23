"""Standard output and error that cannot end a run, whoever prints."""

import errno
import os
import sys
from collections.abc import Callable
from typing import Any


class _Forgiving:
    """Goes quiet once nobody reads it: `head` has had enough, or the terminal has hung up."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        stream.reconfigure(errors="backslashreplace")  # for what the terminal's encoding lacks

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        self._attempt(self.stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self.stream.flush)

    def _attempt(self, call: Callable[..., object], *arguments: str) -> None:
        try:
            call(*arguments)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            discard(self.stream)


def forgive_output() -> None:
    """For a process that rlrun has to itself."""
    sys.stdout, sys.stderr = (s and _Forgiving(s) for s in (sys.__stdout__, sys.__stderr__))


def discard(stream: Any) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
