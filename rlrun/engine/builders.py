"""Starts and watches the processes that compile graphs into the cache."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import cloudpickle
import filelock
import torch
from torch import Tensor, nn

from rlrun.engine import cache
from rlrun.engine.compiler import find_compiler
from rlrun.processes import available_cores

POLL_SECONDS = 0.05
BULKY_BYTES = 2**22


class CannotCompile(Exception):
    pass


class Stopped(Exception):
    """The user asked to end the run."""


def build_missing(
    singles: Mapping[str, nn.Module], note: Callable[[str], None], should_stop: Callable[[], bool]
) -> None:
    """`singles` are entries of one member, by key. The largest should come last."""
    if all(map(cache.lookup, singles)):
        return
    if not find_compiler():
        raise CannotCompile("no C++ compiler was found")
    note("Compiling. Later runs with the same networks and shapes will start at once.")
    with _turn_to_build(min(singles), should_stop):
        missing = [key for key in singles if not cache.lookup(key)]
        # Each process pays for its imports and for torch's headers, so no core gets two.
        apart = max(0, len(missing) - available_cores()) + 1
        groups = [missing[:apart], *([key] for key in missing[apart:])] if missing else []
        with ThreadPoolExecutor() as pool:
            work = [{key: singles[key] for key in group} for group in groups]
            list(pool.map(partial(_build, should_stop=should_stop), work))


@contextmanager
def _turn_to_build(key: str, should_stop: Callable[[], bool]) -> Iterator[None]:
    """A sweep's workers all want the same graphs. One builds them, and the others wait."""
    lock = cache.lock(key[:2])  # by the start of the key, so that lock files do not pile up
    while not lock.is_locked:
        if should_stop():
            raise Stopped
        with suppress(filelock.Timeout):
            lock.acquire(POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """Tracing has no use for the content of a replay buffer."""
        bulky = isinstance(obj, Tensor) and obj.nbytes > BULKY_BYTES
        if bulky and not obj.requires_grad and obj.dtype != torch.int64:
            return partial(torch.empty_strided, dtype=obj.dtype), (obj.shape, obj.stride())
        return super().reducer_override(obj)


def _build(entries: Mapping[str, nn.Module], should_stop: Callable[[], bool]) -> None:
    """In a process of its own, which keeps Inductor's imports and memory out of the run. That
    process gives up when its standard input closes, as it also does if this one is killed."""
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "rlrun.engine.build", str(torch.get_num_threads())],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        ) as process:
            assert process.stdin is not None
            _Pickler(process.stdin).dump(entries)
            process.stdin.flush()
            while process.returncode is None and not should_stop():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
        if should_stop():
            raise Stopped
        if process.returncode:
            log.seek(0)
            kept = cache.folder() / "last-failure.log"
            kept.write_bytes(log.read())
            raise CannotCompile(f"see {kept}")
