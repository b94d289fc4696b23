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
from typing import Protocol, Self

from rlrun.analysis.diagnosis.rules import diagnosed
from rlrun.processes import CONTEXT, available_cores, exit_with_parent, training_context
from rlrun.records.summary import Status, Summary
from rlrun.settings import Job
from rlrun.training.chunk import Chunk
from rlrun.training.loop import train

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
        """Ctrl-C and SIGTERM ask the jobs to stop. A second Ctrl-C does not wait for them."""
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
    """Every job's summary, by folder. A worker that dies takes only its chunk with it."""
    processes = min(limit or available_cores(), len(chunks))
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
                if waiting[0].device == "cuda" and any(c.device == "cuda" for c in busy.values()):
                    break  # one chunk is enough to fill a GPU
                worker = idle.pop() if idle else _Worker(stop)
                busy[worker] = waiting.popleft()
                with suppress(OSError):  # if it has died, `poll` finds out
                    worker.pipe.send(busy[worker])
            wait([worker.pipe for worker in busy], POLL_SECONDS)
            for worker, chunk in list(busy.items()):
                try:
                    results = worker.poll(listener)
                except (EOFError, OSError):
                    cause = worker.end()
                    record(chunk, [give_up(job, listener, "failed", cause) for job in chunk.jobs])
                    del busy[worker]
                else:
                    if results is not None:
                        record(chunk, results)
                        idle.append(worker)
                        del busy[worker]
    finally:
        for worker in [*busy, *idle]:
            worker.end()
    for chunk in waiting:
        record(chunk, [give_up(job, listener, "interrupted") for job in chunk.jobs])
    return summaries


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


class _Worker:
    """The parent's side of a process that trains one chunk after another."""

    def __init__(self, stop: Stop) -> None:
        self.pipe, far_end = CONTEXT.Pipe()
        # Not a daemon, because a daemon may not start the processes that async envs need.
        self.process = training_context().Process(target=_work, args=(far_end, stop))
        self.process.start()
        far_end.close()

    def poll(self, listener: Listener) -> list[Summary] | None:
        """Pass on its messages; return its chunk's summaries once they come."""
        alive = self.process.is_alive()
        while self.pipe.poll():
            name, *values = self.pipe.recv()
            if name == "done":
                return values
            getattr(listener, name)(*values)
        if not alive:  # its children may hold the pipe open
            raise EOFError
        return None

    def end(self) -> str:
        """End it and whatever it started, and say how it died."""
        _kill_group(self.process.pid)
        self.process.kill()
        self.process.join()
        self.pipe.close()
        code = self.process.exitcode
        if code >= 0:
            return f"its worker process exited with status {code}"
        advice = "; if memory ran out, lower workers=" if code == -9 else ""
        return (
            f"its worker process was killed by signal {-code} ({signal.strsignal(-code)}){advice}"
        )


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
    relay = _Relay(lambda *message: pipe.send(message), stop)
    _handle_signals(lambda number: setattr(relay, "signalled", True))
    if sys.platform != "win32":
        os.setpgid(0, 0)  # a group of its own, so that its children can be ended with it
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # not through the parent's bar
    exit_with_parent(lambda: _kill_group(os.getpid()))
    with suppress(EOFError, BrokenPipeError):
        while True:
            summaries = _train(pipe.recv(), relay)
            relay.signalled = False
            print(end="", flush=True)  # users' output; an idle worker is killed, not asked to exit
            pipe.send(("done", *summaries))


def _kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def _handle_signals(react: Callable[[int], None]) -> None:
    owner = os.getpid()

    def handler(number: int, frame: FrameType | None) -> None:
        if os.getpid() == owner:
            react(number)
        elif number == signal.SIGTERM:  # a forked env inherits this handler, and must still end
            os._exit(128 + number)

    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)
