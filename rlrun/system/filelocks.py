"""Locks between processes that a killed holder cannot leave behind, on any file system."""

import sys
import tempfile
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease

LEASE_SECONDS, HEARTBEAT_SECONDS = 30.0, 1.0


def file_lock(file: Path) -> BaseFileLock:
    """The operating system's lock, which ends with its process.

    Where the file system has none, it is a lease: a marker that its holder keeps touching. Another
    process takes it over at once if the holder has died on the same machine, and otherwise once it
    has waited for `LEASE_SECONDS` without seeing a touch.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    if _has_flock(file.parent):
        return FileLock(file)
    return SoftFileLease(
        f"{file}.lease", lease_duration=LEASE_SECONDS, heartbeat_interval=HEARTBEAT_SECONDS
    )


def _has_flock(folder: Path) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:  # each file system has its own error for it
            return False
    return True
