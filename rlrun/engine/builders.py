"""Has tapes compiled by other processes, and caches the programs that agree with their entries."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import filelock
import torch
from torch import Tensor

from rlrun.engine import cache
from rlrun.engine.comparison import Trials, mismatch
from rlrun.engine.compiler import find_compiler
from rlrun.engine.keys import any_build
from rlrun.engine.tape import Tape
from rlrun.system.processes import available_cores

POLL_SECONDS = 0.05
BULKY_BYTES = 2**22


class CannotCompile(Exception):
    """`fix` says what to do about it, if there is more than using the eager engine."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.fix = fix


class Stopped(Exception):
    """The user asked to end the run."""


class Order(NamedTuple):
    """An entry of one member, to be compiled."""

    tape: Tape
    inputs: Sequence[Tensor]
    trials: Trials


def no_compiler() -> CannotCompile:
    if named := os.environ.get("CXX"):
        return CannotCompile(f"the C++ compiler CXX={named} was not found", "Correct or unset CXX")
    return CannotCompile("no C++ compiler was found", "Install g++ or clang++")


def cached(key: str) -> cache.Graph | None:
    """On a machine without a compiler, any compiler's graph will do."""
    return cache.lookup(key) if find_compiler() else cache.first(any_build(key))


def build_missing(
    orders: Mapping[str, Order],
    note: Callable[[str], None],
    should_stop: Callable[[], bool],
    retry: bool = True,
) -> None:
    """`orders` are by key, and the largest should come last. Unless `retry`, a build that has
    failed before fails at once."""
    if all(map(cached, orders)):
        return
    if not find_compiler():
        raise no_compiler()
    log = cache.failure_log(min(key for key in orders if not cache.lookup(key)))
    _refuse_repeat(log, retry)
    try:
        with _turn_to_build(min(orders), should_stop):
            _refuse_repeat(log, retry)
            if missing := {key: order for key, order in orders.items() if not cache.lookup(key)}:
                note("Compiling. Later runs with the same networks and shapes will start at once.")
                _build_and_compare(missing, log, should_stop)
                cache.trim()
    except OSError as error:
        raise CannotCompile(
            f"the cache {cache.folder()} cannot be written ({error.strerror})",
            "Set RLRUN_CACHE_DIR to a writable folder",
        ) from error


def _refuse_repeat(log: Path, retry: bool) -> None:
    if not retry and log.exists():
        raise CannotCompile(f"it did so before (see {log}; rlrun cache --clear forgets that)")


def _build_and_compare(
    orders: Mapping[str, Order], log: Path, should_stop: Callable[[], bool]
) -> None:
    # Each process pays for its imports and for torch's headers, so no core gets two.
    keys, processes = list(orders), min(len(orders), available_cores())
    apart = len(keys) - processes + 1
    groups = [keys[:apart], *([key] for key in keys[apart:])]
    with ExitStack() as stack:
        folder = partial(tempfile.TemporaryDirectory, "", "building-", cache.folder(), True)
        works = [Path(stack.enter_context(folder())) for _ in groups]
        with ThreadPoolExecutor() as pool:
            shares = [{key: orders[key] for key in group} for group in groups]
            list(pool.map(partial(_build, log=log, should_stop=should_stop), shares, works))
        for share, work in zip(shares, works, strict=True):
            for key, (tape, _, trials) in share.items():
                program = (work / f"{key}.program").read_bytes()
                graph = cache.Graph(work / cache.LIBRARY, program, list(tape.inputs))
                if found := mismatch(graph, tape, trials):
                    cause = f"the compiled program disagrees with the eager engine ({found})"
                    _remember(log, cause)
                    raise CannotCompile(cause, "Try another compiler with CXX or another torch")
                cache.publish(key, graph, work)


def _remember(log: Path, text: str) -> None:
    log.parent.mkdir(exist_ok=True)
    log.write_text(text, encoding="utf-8")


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


def _described(tensor: Tensor) -> tuple[object, ...]:
    """Its layout and values. Compiling has no use for the content of a replay buffer."""
    bulky = tensor.nbytes > BULKY_BYTES and tensor.dtype != torch.int64
    return tensor.shape, tensor.stride(), tensor.dtype, None if bulky else tensor.clone()


def _build(
    orders: Mapping[str, Order], work: Path, log: Path, should_stop: Callable[[], bool]
) -> None:
    """In a process of its own, which keeps Inductor's imports and memory out of the run. That
    process gives up when its standard input closes, as it also does if this one is killed."""
    tapes = {key: (each.tape, list(map(_described, each.inputs))) for key, each in orders.items()}
    command = [sys.executable, "-P", "-m", "rlrun.engine.build", str(torch.get_num_threads())]
    env = {"PYTHONPATH": os.pathsep.join(sys.path), "CXX": str(find_compiler())}
    with tempfile.TemporaryFile() as output:
        with (
            suppress(BrokenPipeError),  # it has ended already, and its output says why
            subprocess.Popen(
                [*command, work],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=os.environ | env,
                start_new_session=True,
            ) as process,
        ):
            assert process.stdin is not None
            pickle.dump(tapes, process.stdin)
            process.stdin.flush()
            while process.returncode is None and not should_stop():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
        if should_stop():
            raise Stopped
        if process.wait():
            output.seek(0)
            text = output.read().decode(errors="replace")
            _remember(log, text)
            errors = re.findall(r"^.*\berror: .*|^[\w.]*(?:Error|Exception)\b.*", text, re.M)
            cause = errors[-1][:200] if errors else f"the build ended with status {process.wait()}"
            raise CannotCompile(f"{cause} (see {log})", "Try another compiler with CXX")
