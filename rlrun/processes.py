"""How rlrun starts child processes, and how they make sure not to outlive it."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

# Forked children need not import torch again. Elsewhere, forking is unsafe or absent.
CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
# Those that ask a run to save and stop. Windows has no SIGHUP.
STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def training_context() -> Any:
    """For children that train. Where there is a GPU, the first backward pass starts threads that
    a forked child would lack, so torch lets it make none of its own."""
    names = Path("/proc/self/task").glob("*/comm")
    with suppress(OSError):  # a thread has just ended
        if any(name.read_bytes().startswith((b"pt_autograd", b"cuda-")) for name in names):
            return multiprocessing.get_context("spawn")
    return CONTEXT


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def leave_signals_to_parent() -> None:
    """A terminal or a scheduler signals the whole group, but it is the parent that decides."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def exit_with_parent(clean_up: Callable[[], None] = lambda: None) -> None:
    """End this process as soon as its parent is gone, even if that was killed outright."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        clean_up()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
