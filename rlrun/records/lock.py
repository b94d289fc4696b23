"""Keeps two commands from training in one folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rlrun.errors import Refusal
from rlrun.records.sweep import SweepIndex, confirming_search

LOCK_FILE = ".lock"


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
    """The operating system drops the lock when the process ends, however it ends."""
    lock = FileLock(owner(folder) / LOCK_FILE, timeout=0.5)
    try:
        lock.acquire()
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
