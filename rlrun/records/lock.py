"""Keeps two commands from training in one folder."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import BaseFileLock, SoftFileLease, Timeout

from rlrun.errors import Refusal
from rlrun.records.sweep import SweepIndex, confirming_search
from rlrun.system import filelocks

LOCK_FILE = ".lock"
PATIENCE_SECONDS = 0.5


def owner(folder: Path) -> Path:
    """A sweep has one lock for all its jobs, of which there may be more than files can be open."""
    folder = folder.resolve()
    for parent in folder.parents:
        with suppress(OSError, ValueError):  # there is no index, or it is some other program's
            if any(parent / job.folder == folder for job in SweepIndex.read(parent).jobs):
                return parent
    return confirming_search(folder) or folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        lock = filelocks.file_lock(owner(folder) / LOCK_FILE)
        _acquire(lock)
    except Timeout:
        raise Refusal(
            f"Another rlrun is training in {folder}. Wait for it, or stop it first."
        ) from None
    except OSError as error:
        raise Refusal(
            f"Cannot write in {folder}: {error.strerror}. Make it writable, or copy it elsewhere."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _acquire(lock: BaseFileLock) -> None:
    """Raises `Timeout` as soon as the holder is known to be alive."""
    try:
        lock.acquire(PATIENCE_SECONDS)
    except Timeout:
        if not isinstance(lock, SoftFileLease) or _is_suspended(lock):
            raise
        marker, deadline = Path(lock.lock_file), time.monotonic() + 2 * lock.lease_duration
        first_touch = _last_touch(marker)
        while not lock.is_locked:  # a lease that nobody renews runs out
            try:
                lock.acquire(PATIENCE_SECONDS)
            except Timeout:
                if _last_touch(marker) != first_touch or time.monotonic() > deadline:
                    raise


def _is_suspended(lease: SoftFileLease) -> bool:
    """Whether its holder is on this machine, and cannot renew it only because of Ctrl-Z."""
    if (holder := lease.owner) and holder.hostname.startswith(socket.gethostname()):
        with suppress(psutil.Error):
            return psutil.Process(holder.pid).status() == psutil.STATUS_STOPPED
    return False


def _last_touch(marker: Path) -> int | None:
    with suppress(FileNotFoundError):
        return marker.stat().st_mtime_ns
    return None
