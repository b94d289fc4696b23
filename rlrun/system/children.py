"""A child process at the far end of a pipe, which can be ended with all that it has started."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from rlrun.system.processes import CONTEXT, exit_with_parent
from rlrun.system.stdio import forgive_output


class Child:
    def __init__(self, work: Callable[..., None], *arguments: Any, context: Any = CONTEXT) -> None:
        """Calls `work(pipe, *arguments)`."""
        self.pipe, far_end = CONTEXT.Pipe()
        # Not a daemon, because a daemon may not start the processes that async envs need.
        self.process = context.Process(target=_begin, args=(work, far_end, *arguments))
        self.process.start()
        far_end.close()

    def has_message(self, seconds: float = 0) -> bool:
        """Raises EOFError once it has died and said all. Its own children may hold the pipe."""
        alive = self.process.is_alive()
        if not (waiting := self.pipe.poll(seconds)) and not alive:
            raise EOFError
        return waiting

    def end(self) -> str:
        """End it and whatever it started, and say how it died."""
        _kill_group(self.process.pid)
        self.process.kill()
        self.process.join()
        self.pipe.close()
        code = self.process.exitcode
        if code >= 0:
            return f"exited with status {code}"
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"


def _begin(work: Callable[..., None], pipe: Connection, *arguments: Any) -> None:
    if sys.platform != "win32":
        os.setpgid(0, 0)  # a group of its own, so that its children can be ended with it
    forgive_output()  # and not through the parent's progress bar
    exit_with_parent(lambda: _kill_group(os.getpid()))
    work(pipe, *arguments)


def _kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
