"""Whether a child process is forked or spawned, and the signals that stop a run."""

import multiprocessing
import signal
import sys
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
