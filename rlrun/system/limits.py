"""The cores and memory that this process may use: the machine's, within the limits of its cgroups
(a container's or a Slurm job's) and of `ulimit`."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

import psutil

PROC = Path("/proc/self")
# Set while jobs are checked for a cluster, where the login node's limits say nothing about them.
SLURM_TASK_BYTES: ContextVar[int | None] = ContextVar("slurm_task_bytes", default=None)


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for group in _cgroups("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2, v1
            if len(numbers := _limits(group, *files)) == 2:
                cores = min(cores, math.ceil(numbers[0] / numbers[1]))
    return cores


def memory_bytes() -> int:
    """For this process and all that it starts, together."""
    files = ("memory.max", "memory.high", "memory.limit_in_bytes")  # the last is v1's
    limits = [limit for group in _cgroups("memory") for limit in _limits(group, *files)]
    return min([psutil.virtual_memory().total, *limits])


def address_space_bytes() -> int:
    """What `ulimit -v` and `ulimit -d` still let one process allocate."""
    left = [sys.maxsize]
    if sys.platform == "linux":  # other systems do not enforce them
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                left.append(max(0, limit - taken))
    return min(left)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups and their visible ancestors, whose limits all hold."""
    paths: dict[str, Path] = {}  # by controller; v2 names none
    for line in _lines(PROC / "cgroup"):
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), Path(path))
    for line in _lines(PROC / "mountinfo"):
        root, mount = (field.replace(r"\040", " ") for field in line.split(" ")[3:5])
        kind, *_, options = line.partition(" - ")[2].split(" ")
        is_v1 = kind == "cgroup" and controller in options.split(",")
        if (is_v1 or kind == "cgroup2") and (own := paths.get(controller if is_v1 else "")):
            # A container's mount starts at its own cgroup, not at the machine's root.
            inside = own.relative_to(root) if own.is_relative_to(root) else Path()
            yield from (mount / folder for folder in (inside, *inside.parents))


def _limits(group: Path, *files: str) -> list[int]:
    """The numbers in those files that exist. "max" and -1 stand for no limit."""
    words = [word for file in files for line in _lines(group / file) for word in line.split()]
    return [int(word) for word in words if word.isdigit() and int(word)]


def _lines(file: Path) -> list[str]:
    with suppress(OSError):
        return os.fsdecode(file.read_bytes()).splitlines()
    return []
