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

from rlrun.system import limits

# Forked children need not import torch again. Elsewhere, forking is unsafe or absent.
CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
# Those that ask a run to save and stop. Windows has no SIGHUP.
STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]
CUDA_DRIVER_FILE = Path("/dev/nvidia-uvm")  # which the driver keeps open from its start


def training_context() -> Any:
    """For children that train. They start afresh once this process has started CUDA's driver, as
    `torch.cuda.is_available()` does, or torch's threads for a GPU's backward passes. A forked child
    could use neither."""
    return multiprocessing.get_context("spawn") if _has_touched_gpu() else CONTEXT


def _has_touched_gpu() -> bool:
    for name in limits.PROC.glob("task/*/comm"):
        with suppress(OSError):  # a thread has just ended
            if name.read_bytes().startswith((b"pt_autograd", b"cuda")):
                return True
    for descriptor in limits.PROC.glob("fd/*"):
        with suppress(OSError):  # a file has just been closed
            if descriptor.readlink() == CUDA_DRIVER_FILE:
                return True
    return False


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
