"""The one way in which rlrun starts, watches and ends its child processes.

A child is at the far end of a pipe, and leads a process group. So the terminal's signals reach only
the parent, and the child can be killed with all that it has started. It never outlives its parent.
"""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import IO, Any

from rlrun.system.processes import CONTEXT, STOP_SIGNALS

CLOSE_SECONDS = 5.0  # the time that a child gets to close before it is killed


class ChildDied(EOFError):
    """Its text completes a sentence that begins with "The process"."""

    def __init__(self, exitcode: int) -> None:
        super().__init__(exitcode)
        self.exitcode = exitcode  # negative for a signal

    def __str__(self) -> str:
        if self.exitcode >= 0:
            return f"exited with status {self.exitcode}"
        return f"was killed by signal {-self.exitcode} ({signal.strsignal(-self.exitcode)})"


class Child:
    """Calls `work(pipe, *arguments)` in a process that multiprocessing's `context` forks or spawns,
    and which therefore knows the classes of the user's script. The message None asks it to close.

    A scheduler signals every process of a job, but it is the parent that decides. So the child
    ignores the signals that ask to stop, unless it `takes_signals`.
    """

    def __init__(
        self,
        work: Callable[..., None],
        *arguments: Any,
        context: Any = CONTEXT,
        takes_signals: bool = False,
    ) -> None:
        self.pipe, far_end = CONTEXT.Pipe()
        # Not a daemon, because a daemon may not start the processes that async envs need.
        self.process = context.Process(
            target=_begin, args=(work, far_end, arguments, takes_signals)
        )
        self.process.start()
        far_end.close()

    def send(self, message: Any) -> None:
        """If the child has died, it is `receive` that says so."""
        try:  # noqa: SIM105 (`suppress` would cost each step of an async env)
            self.pipe.send(message)
        except OSError:
            pass

    def receive(self) -> Any:
        """Wait for its next message. Raises `ChildDied` once it has died and said all."""
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            raise self._death() from None

    def has_message(self, seconds: float = 0) -> bool:
        """Whether `receive` would not have to wait. Either of them may raise `ChildDied`."""
        alive = self.process.is_alive()
        with suppress(OSError):
            if (waiting := self.pipe.poll(seconds)) or alive:
                return waiting
        raise self._death()  # its own children may still hold the pipe open

    def end(self, seconds: float | None = None) -> None:
        """Kill it and whatever it started, and wait so long for it to go."""
        if not self.pipe.closed:
            _kill_group(self.process.pid)
            self.process.kill()
            self.process.join(seconds)
            self.pipe.close()

    def _death(self) -> ChildDied:
        self.process.join(CLOSE_SECONDS)  # its pipe closes a moment before it exits
        self.end()
        return ChildDied(self.process.exitcode)


class FreshChild(Child):
    """Calls `work(pipe, *arguments)` in a new interpreter, which never runs the user's script.

    `output` takes all that it prints. If the parent dies first, the child calls `clean_up`.
    """

    def __init__(
        self,
        work: Callable[..., None],
        *arguments: Any,
        output: IO[bytes] | int = subprocess.DEVNULL,
        variables: Mapping[str, str] | None = None,
        clean_up: Callable[[], None] | None = None,
    ) -> None:
        self.pipe, far_end = CONTEXT.Pipe()
        on_windows = sys.platform == "win32"  # where a pipe is pickled, and not inherited
        address = ForkingPickler.dumps(far_end).hex() if on_windows else str(far_end.fileno())
        self.process = _Interpreter(
            [sys.executable, "-P", "-m", __name__, address],
            stdin=subprocess.PIPE,  # which closes when this process dies
            stdout=output,
            stderr=output,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **(variables or {})},
            pass_fds=() if on_windows else (far_end.fileno(),),
            process_group=0,
        )
        far_end.close()
        self.send(clean_up)
        self.send((work, arguments))


class _Interpreter(subprocess.Popen[bytes]):
    """With as much of the interface of multiprocessing's `Process` as a `Child` uses."""

    @property
    def exitcode(self) -> int | None:
        return self.poll()

    def is_alive(self) -> bool:
        return self.poll() is None

    def join(self, seconds: float | None = None) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.wait(seconds)

    def kill(self) -> None:
        super().kill()
        if self.stdin:
            self.stdin.close()


def close_all(children: Iterable[Child]) -> None:
    """Ask them all to close, and end those that have not done so in `CLOSE_SECONDS`."""
    children = list(children)
    try:
        for child in children:
            child.send(None)
        deadline = time.monotonic() + CLOSE_SECONDS
        for child in children:
            child.process.join(max(deadline - time.monotonic(), 0))
    finally:
        for child in children:
            child.end()


def _begin(
    work: Callable[..., None], pipe: Connection, arguments: tuple[Any, ...], takes_signals: bool
) -> None:
    if not takes_signals:
        _ignore_stop_signals()
    if sys.platform != "win32":
        os.setpgid(0, 0)
    parent = multiprocessing.parent_process()
    assert parent is not None
    _exit_after(parent.join)
    if sys.platform == "linux":
        _kill_group_on_close(parent.sentinel)
    work(pipe, *arguments)


def _begin_afresh(address: str) -> None:
    _ignore_stop_signals()
    if sys.platform == "win32":
        pipe = pickle.loads(bytes.fromhex(address))
    else:
        pipe = Connection(int(address))
        os.set_inheritable(pipe.fileno(), False)
    clean_up = pipe.recv()  # before the slow imports that `work` needs
    watcher = _exit_after(lambda: os.read(0, 1), clean_up)
    try:
        work, arguments = pipe.recv()
        work(pipe, *arguments)
    except (EOFError, ConnectionError):
        watcher.join(CLOSE_SECONDS)  # if it was the parent that died, the clean-up is under way
        raise


def _ignore_stop_signals() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _exit_after(
    wait_for_parent: Callable[[], object], clean_up: Callable[[], None] | None = None
) -> threading.Thread:
    """End this process's group as soon as its parent is gone, even if that was killed outright."""

    def watch() -> None:
        wait_for_parent()
        if clean_up:
            clean_up()
        _kill_group(os.getpid())
        os._exit(1)

    (thread := threading.Thread(target=watch, daemon=True)).start()
    return thread


def _kill_group_on_close(descriptor: int) -> None:
    """No thread gets a turn while a simulator hangs in compiled code. Linux needs none: it can
    signal this process's group when the parent's end of a pipe closes."""
    import fcntl

    with suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)


def _kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


if __name__ == "__main__":
    _begin_afresh(sys.argv[1])
