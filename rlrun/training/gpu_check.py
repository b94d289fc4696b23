"""Checks a few of a chunk's updates on its GPU against the CPU, before any of it trains there.

The check has a process of its own: a faulty driver can crash or hang whoever calls it, and a
process that has used CUDA cannot fork workers.
"""

import pickle
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection

import cloudpickle
import numpy as np
import torch
from torch import Tensor

from rlrun.errors import Refusal, first_line
from rlrun.system.children import ChildDied, FreshChild
from rlrun.training.assembly import build_routine
from rlrun.training.chunk import Chunk
from rlrun.training.gpu import gpu_runner
from rlrun.training.routines import Routine

TIMEOUT_SECONDS = 180
ROUNDS = 3
STORED_STEPS = 64  # of each env, which get random content
# The mean error, as a share of the mean result. Adam turns the rounding of a gradient near zero
# into a whole step, so single weights may be far apart on a sound device.
TOLERANCE = {"fp32": 0.02, "bf16": 0.2}
ROUNDING = 1e-6  # of a stored value, which a very small update drowns in


class Checks:
    """Remembers its results, since a sweep has many chunks of one shape."""

    def __init__(self) -> None:
        self.results: dict[str, dict[int, str]] = {}  # by shape and width
        self.hang = ""  # one is enough to give up on every shape

    def failure(self, chunk: Chunk) -> str:
        """Why the chunk cannot train on its device, or "" if it can."""
        shape = repr((chunk.jobs[0].settings.structure(), chunk.engine, chunk.device))
        results = self.results.setdefault(shape, {})
        if any(width >= chunk.width and not failure for width, failure in results.items()):
            return ""
        if chunk.width not in results:
            results[chunk.width] = self.hang or self._run(chunk)
        return results[chunk.width]

    def _run(self, chunk: Chunk) -> str:
        child, failure = FreshChild(send_failure, cloudpickle.dumps(chunk)), None
        try:
            with _ended_by_ctrl_c():
                child.process.join(TIMEOUT_SECONDS)
            if (code := child.process.exitcode) is None:
                self.hang = f"it gave no answer in {TIMEOUT_SECONDS} s"
                return self.hang
            with suppress(ChildDied):
                failure = child.receive() if child.has_message() else None
        finally:
            child.end(seconds=1)  # one that is stuck in the driver does not die
        if failure is not None and (failure or not code):
            return failure
        ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return f"the process that tried it crashed ({ending})"


@contextmanager
def _ended_by_ctrl_c() -> Iterator[None]:
    """A launch takes Ctrl-C as a request to save and stop, but nothing has trained yet."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGINT, earlier or signal.SIG_DFL)
        yield


checks = Checks()


def compare(chunk: Chunk) -> None:
    """Raises if the device cannot run the chunk's entries, or gets other results than the CPU.
    Both start each call from the same state, so that rounding does not add up."""
    routine = build_routine(chunk.members(), chunk.spec)
    routine.dry_run()
    _fill_randomly(routine)
    on_device = gpu_runner(chunk, routine, note=lambda text: None)
    learnt = routine.learner.learnt()
    tolerance = TOLERANCE[chunk.jobs[0].settings.precision]
    for name, entry in [*routine.entries().items()] * ROUNDS:
        outputs = [*entry.returned(), *learnt]
        before = [buffer.detach().clone() for buffer in learnt]
        on_device.calls[name]()
        on_device.download(learnt)
        results = [buffer.detach().clone() for buffer in outputs]
        for buffer, value in zip(learnt, before, strict=True):
            buffer.detach().copy_(value)
        entry()
        origins = [*map(torch.zeros_like, entry.returned()), *before]
        for result, expected, origin in zip(results, outputs, origins, strict=True):
            if not agrees(result, expected.detach(), origin, tolerance):
                raise Refusal(f"its results for `{name}` differ from the CPU's")
        on_device.upload(learnt)


def agrees(result: Tensor, expected: Tensor, origin: Tensor, tolerance: float) -> bool:
    """Whether each member's error is small beside its change from `origin`. Where the CPU itself
    overflows, the fault is the settings', and any result will do."""

    def size(values: Tensor) -> Tensor:
        return torch.atleast_2d(values.where(finite, 0).abs()).flatten(1).sum(1, dtype=torch.double)

    result, expected, origin = result.float(), expected.float(), origin.float()
    finite = expected.isfinite() & origin.isfinite()
    allowed = tolerance * size(expected - origin) + ROUNDING * size(expected)
    return bool((size(result - expected) <= allowed).all())


def _fill_randomly(routine: Routine) -> None:
    """Zeros would hide most faults. No env is opened, as some allow only one instance."""
    storage, rng = routine.storage, np.random.default_rng(0)
    stored = [each[:, :, :STORED_STEPS] for each in (storage.obs, storage.next_obs, storage.reward)]
    for array in (routine.act.obs.numpy(), *stored):
        array[...] = rng.random(array.shape, np.float32) * (255 if array.dtype == np.uint8 else 1)
    for entry in routine.updates.values():
        for name, buffer in entry.named_buffers():
            if name in ("rows", "sample.rows", "sample.last_rows"):
                buffer[...] = torch.arange(buffer.shape[1]) % stored[0].shape[2]


def send_failure(pipe: Connection, pickled_chunk: bytes) -> None:
    failure = ""
    try:
        compare(pickle.loads(pickled_chunk))
    except Exception as error:  # an old driver, too little memory, or a user's module
        failure = first_line(error)[:200].rstrip(".") or type(error).__name__
    pipe.send(failure)
