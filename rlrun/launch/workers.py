"""Training chunks, here or in worker processes, and stopping them on a signal."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import FrameType
from typing import Any, Protocol, Self

from rlrun.analysis.diagnosis.rules import diagnosed
from rlrun.records.summary import Status, Summary
from rlrun.settings import Job
from rlrun.system.children import Child, ChildDied
from rlrun.system.limits import available_cores
from rlrun.system.processes import CONTEXT, STOP_SIGNALS, training_context
from rlrun.system.stdio import forgive_output
from rlrun.training.chunk import Chunk
from rlrun.training.loop import train
from rlrun.training.memory import workers_that_fit

POLL_SECONDS = 0.2
ECHO_SECONDS = 0.1  # wrappers such as `timeout` deliver one signal twice


class Listener(Protocol):
    def progress(self, folder: Path, steps: int, mean_return: float | None) -> None: ...
    def note(self, text: str) -> None: ...
    def finished(self, folder: Path, summary: Summary) -> None: ...


class Stop:
    """A request to stop, which every worker can see."""

    def __init__(self) -> None:
        self.shared = CONTEXT.RawValue("i", 0)
        self.since = 0.0

    @property
    def signal(self) -> int:
        """The number of the signal that asked, or 0."""
        return self.shared.value

    @classmethod
    def on_signals(cls) -> Self:
        """Ctrl-C, SIGTERM and SIGHUP ask the jobs to stop. A second Ctrl-C does not wait."""
        stop = cls()
        if threading.current_thread() is threading.main_thread():  # only it can take signals
            _handle_signals(stop._request)
        return stop

    def _request(self, number: int) -> None:
        if not self.signal:
            self.shared.value, self.since = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self.since > ECHO_SECONDS:
            raise KeyboardInterrupt


def train_here(chunk: Chunk, listener: Listener, stop: Stop) -> list[Summary]:
    if stop.signal:
        summaries = [give_up(job, listener, "interrupted") for job in chunk.jobs]
    else:
        observer = _Relay(lambda name, *values: getattr(listener, name)(*values), stop)
        summaries = _train(chunk, observer)
    for job, summary in zip(chunk.jobs, summaries, strict=True):
        listener.finished(job.folder, summary)
    return summaries


def train_in_workers(
    chunks: Sequence[Chunk], limit: int | None, listener: Listener, stop: Stop
) -> dict[Path, Summary]:
    """Every job's summary, by folder. A worker that dies takes only its chunk with it. A user's env
    may keep state in its modules, so each of its jobs has a new worker."""
    processes = min(limit or available_cores(), len(chunks))
    if (fitting := workers_that_fit(chunks)) < processes:
        listener.note(f"Training with workers={fitting}, as more would not fit in memory.")
        processes = fitting
    waiting = deque(sorted(chunks, key=lambda chunk: chunk.device == "cuda"))
    busy: dict[_Worker, Chunk] = {}
    idle: list[_Worker] = []
    summaries = {}

    def record(chunk: Chunk, results: Sequence[Summary]) -> None:
        for job, summary in zip(chunk.jobs, results, strict=True):
            summaries[job.folder] = summary
            listener.finished(job.folder, summary)

    try:
        while busy or (waiting and not stop.signal):
            while waiting and len(busy) < processes and not stop.signal:
                if any(_compete(waiting[0], chunk) for chunk in busy.values()):
                    break
                worker = idle.pop() if idle and waiting[0].spec.is_stock else _Worker(stop)
                busy[worker] = waiting.popleft()
                worker.send(busy[worker])
            wait([worker.pipe for worker in busy], POLL_SECONDS)
            for worker, chunk in list(busy.items()):
                if stop.signal and not worker.is_told and sys.platform != "win32":
                    worker.is_told = True
                    worker.process.terminate()  # which lets it leave even an env that hangs
                try:
                    if (results := worker.poll(listener)) is None:
                        continue
                except ChildDied as death:
                    ending: Any = ("interrupted",) if stop.signal else ("failed", _cause(death))
                    results = [give_up(job, listener, *ending) for job in chunk.jobs]
                else:
                    if chunk.spec.is_stock:
                        idle.append(worker)
                    else:
                        worker.end()
                del busy[worker]
                record(chunk, results)
    finally:
        for worker in [*busy, *idle]:
            worker.end()
    for chunk in waiting:
        record(chunk, [give_up(job, listener, "interrupted") for job in chunk.jobs])
    return summaries


def _compete(chunk: Chunk, other: Chunk) -> bool:
    """One chunk is enough to fill a GPU, and some simulators allow one instance."""
    on_gpu = chunk.device == other.device == "cuda"
    return on_gpu or (chunk.spec.one_at_a_time and other.spec.one_at_a_time)


def give_up(job: Job, listener: Listener, status: Status, error: str | None = None) -> Summary:
    """The summary of a job whose process will not report. One that had ended keeps its own."""
    summary = Summary.standing(job.folder, job.settings.seed)
    if summary.status in ("running", "interrupted"):
        summary = replace(summary, status=status, error=error)
        if status == "failed":  # an earlier evaluation is not the job's result
            summary = replace(summary, eval_return_mean=None, eval_return_std=None)
        with suppress(OSError):  # a full disk must not cost the other jobs their results
            summary.write(job.folder)
    return diagnosed(job, summary, listener.note)


class _Worker(Child):
    """The parent's side of a process that trains one chunk after another."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(_work, stop, context=training_context(), takes_signals=True)
        self.is_told = False  # to stop

    def poll(self, listener: Listener) -> list[Summary] | None:
        """Pass on its messages; return its chunk's summaries once they come."""
        while self.has_message():
            name, *values = self.receive()
            if name == "done":
                return values
            getattr(listener, name)(*values)
        return None


def _cause(death: ChildDied) -> str:
    advice = "; if memory ran out, lower workers=" if death.exitcode == -9 else ""
    return f"its worker process {death}{advice}"


class _Relay:
    """The observer that training is given."""

    def __init__(self, send: Callable[..., None], stop: Stop) -> None:
        self.send = send
        self.shared = stop.shared
        self.signalled = False  # this process alone

    def progress(self, folder: Path, steps: int, mean_return: float | None) -> None:
        self.send("progress", folder, steps, mean_return)

    def note(self, text: str) -> None:
        self.send("note", text)

    def should_stop(self) -> bool:
        return self.signalled or self.shared.value != 0


def _train(chunk: Chunk, relay: _Relay) -> list[Summary]:
    ended = zip(chunk.jobs, train(chunk, relay), strict=True)
    return [diagnosed(job, summary, relay.note) for job, summary in ended]


def _work(pipe: Connection, stop: Stop) -> None:
    forgive_output()  # and not through the parent's progress bar
    relay = _Relay(lambda *message: pipe.send(message), stop)
    _handle_signals(lambda number: setattr(relay, "signalled", True))
    with suppress(EOFError, BrokenPipeError):
        while True:
            summaries = _train(pipe.recv(), relay)
            relay.signalled = False
            print(end="", flush=True)  # users' output; an idle worker is killed, not asked to exit
            pipe.send(("done", *summaries))


def _handle_signals(react: Callable[[int], None]) -> None:
    owner = os.getpid()

    def handler(number: int, frame: FrameType | None) -> None:
        if os.getpid() == owner:
            react(number)
        elif number != signal.SIGINT:  # a forked env inherits this handler, and must still end
            os._exit(128 + number)

    for number in STOP_SIGNALS:
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)
