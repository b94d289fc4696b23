"""Lets a request to stop get through to a loop that waits on a hung env."""

import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from rlrun.system.processes import STOP_SIGNALS

GRACE_SECONDS = 5.0  # that one call into the env may still take, once a stop is asked for
POLL_SECONDS = 0.5
_BACKENDS = ("rlrun.envs.gym_envs", "rlrun.envs.async_envs")


class Hung(BaseException):
    """Raised inside the env's call. It is no `Exception`, which the env might well catch."""


@contextmanager
def watchdog(should_stop: Callable[[], bool], last_resort: Callable[[], None]) -> Iterator[None]:
    """Compiled code that never returns to Python cannot be interrupted. If the process was told to
    terminate, another thread then calls `last_resort` and ends it."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    with ExitStack() as stack:
        ear, mouth = map(stack.enter_context, socket.socketpair())
        mouth.setblocking(False)
        # Python's handlers wait for the main thread, but this is written to at once.
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(mouth.fileno()))
        stack.callback(signal.signal, signal.SIGURG, signal.signal(signal.SIGURG, _interrupt))
        thread = threading.Thread(target=_watch, args=(ear, should_stop, last_resort), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(mouth.send, b"\0")
        yield


def _interrupt(number: int, frame: FrameType | None) -> None:
    if _call_into_env(frame):
        raise Hung


def _watch(
    ear: socket.socket, should_stop: Callable[[], bool], last_resort: Callable[[], None]
) -> None:
    main, heard = threading.main_thread().ident or 0, set[int]()
    call, since = None, 0.0
    while 0 not in heard:
        if select.select([ear], [], [], POLL_SECONDS)[0]:
            heard.update(ear.recv(256))
        asked = heard.intersection(STOP_SIGNALS)
        if not (asked or should_stop()):
            continue
        now = _call_into_env(sys._current_frames()[main])
        if now is None or now is not call:
            call, since = now, time.monotonic()
        elif time.monotonic() - since > 2 * GRACE_SECONDS and asked - {signal.SIGINT}:
            try:
                last_resort()
            finally:
                os._exit(128 + max(asked))
        elif time.monotonic() - since > GRACE_SECONDS:
            signal.pthread_kill(main, signal.SIGURG)


def _call_into_env(frame: FrameType | None) -> FrameType | None:
    """The frame that a backend is waiting on."""
    callee = frame
    while frame and frame.f_globals.get("__name__") not in _BACKENDS:
        callee, frame = frame, frame.f_back
    return frame and callee
