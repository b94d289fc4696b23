"""Has tapes compiled by other processes, and caches the programs that agree with their entries."""

import os
import pickle
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import filelock
import torch
from torch import Tensor

from rlrun.engine import build, cache
from rlrun.engine.comparison import Examples, mismatch
from rlrun.engine.compiler import find_compiler
from rlrun.engine.keys import any_build
from rlrun.engine.tape import Tape
from rlrun.system.children import ChildDied, FreshChild
from rlrun.system.limits import available_cores

POLL_SECONDS = 0.05
BULKY_BYTES = 2**22


class CannotCompile(Exception):
    """`fix` says what to do about it, if there is more than using the eager engine."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.fix = fix


class Stopped(Exception):
    """The user asked to end the run."""


class BuildRequest(NamedTuple):
    """An entry of one member, to be compiled."""

    tape: Tape
    inputs: Sequence[Tensor]
    examples: Examples


def no_compiler() -> CannotCompile:
    if named := os.environ.get("CXX"):
        return CannotCompile(f"the C++ compiler CXX={named} was not found", "Correct or unset CXX")
    return CannotCompile("no C++ compiler was found", "Install g++ or clang++")


def cached(key: str) -> cache.Graph | None:
    """On a machine without a compiler, any compiler's graph will do."""
    return cache.lookup(key) if find_compiler() else cache.first(any_build(key))


def build_missing(
    requests: Mapping[str, BuildRequest],
    note: Callable[[str], None],
    should_stop: Callable[[], bool],
    retry: bool = True,
) -> None:
    """`requests` are by key, and the largest should come last. Unless `retry`, a build that has
    failed before fails at once."""
    if all(map(cached, requests)):
        return
    if not find_compiler():
        raise no_compiler()
    log = cache.failure_log(min(key for key in requests if not cache.lookup(key)))
    _refuse_repeat(log, retry)
    try:
        with _turn_to_build(min(requests), should_stop):
            _refuse_repeat(log, retry)
            if missing := {key: each for key, each in requests.items() if not cache.lookup(key)}:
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
    requests: Mapping[str, BuildRequest], log: Path, should_stop: Callable[[], bool]
) -> None:
    # Each process pays for its imports and for torch's headers, so no core gets two.
    keys, processes = list(requests), min(len(requests), available_cores())
    apart = len(keys) - processes + 1
    groups = [keys[:apart], *([key] for key in keys[apart:])]
    with ExitStack() as stack:
        folder = partial(tempfile.TemporaryDirectory, "", "building-", cache.folder(), True)
        works = [Path(stack.enter_context(folder())) for _ in groups]
        shares = [{key: requests[key] for key in group} for group in groups]
        with ExitStack() as running:
            builders = [running.enter_context(closing(b)) for b in map(_Builder, shares, works)]
            for builder in builders:
                builder.wait(log, should_stop)
        for share, work in zip(shares, works, strict=True):
            for key, (tape, _, examples) in share.items():
                program = (work / f"{key}.program").read_bytes()
                graph = cache.Graph(work / cache.LIBRARY, program, list(tape.inputs))
                if found := mismatch(graph, tape, examples):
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


class _Builder(FreshChild):
    """A process of its own keeps Inductor's imports and memory out of the run."""

    def __init__(self, requests: Mapping[str, BuildRequest], work: Path) -> None:
        tapes = {key: (r.tape, list(map(_described, r.inputs))) for key, r in requests.items()}
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        super().__init__(
            build.main,
            pickle.dumps(tapes),  # the pipe's own pickler would put tensors into shared memory
            torch.get_num_threads(),
            work,
            output=self.output,
            variables={"CXX": str(find_compiler()), "TORCHINDUCTOR_CACHE_DIR": str(work)},
            clean_up=partial(shutil.rmtree, work, ignore_errors=True),
        )

    def wait(self, log: Path, should_stop: Callable[[], bool]) -> None:
        try:
            while not should_stop():
                if self.has_message(POLL_SECONDS):
                    self.receive()
                    return
        except ChildDied as death:
            self.output.seek(0)
            text = self.output.read().decode(errors="replace")
            _remember(log, text)
            errors = re.findall(r"^.*\berror: .*|^[\w.]*(?:Error|Exception)\b.*", text, re.M)
            cause = errors[-1][:200] if errors else f"the build ended with status {death.exitcode}"
            raise CannotCompile(f"{cause} (see {log})", "Try another compiler with CXX") from None
        raise Stopped

    def close(self) -> None:
        self.end()
        self.output.close()
