"""One task of the array, on its node: train from wherever the jobs stand; requeue if cut off."""

import os
import pickle
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, chdir, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from rlrun.config.flat import flattened
from rlrun.config.saved import SavedRun
from rlrun.errors import Refusal
from rlrun.launch.grouping import regroup
from rlrun.launch.host import Host
from rlrun.launch.jobs import run_jobs
from rlrun.launch.launchers import Launcher
from rlrun.launch.slurm import queue
from rlrun.launch.slurm.settings import SlurmSettings
from rlrun.launch.slurm.submission import Submission, standing
from rlrun.launch.workers import Listener, Stop, give_up, train_in_workers
from rlrun.records.summary import Summary
from rlrun.training.chunk import Chunk
from rlrun.training.memory import workers_that_fit

REQUEUE_PAUSES_SECONDS = (0, 2, 5, 10)


@dataclass(frozen=True, kw_only=True)
class _OnNode(Launcher):
    node: Host

    def train(self, chunks: Sequence[Chunk], listener: Listener, stop: Stop) -> dict[Path, Summary]:
        at_once = max(1, self.node.cores // max(chunk.threads for chunk in chunks))
        limit = min(at_once, workers_that_fit(chunks, self.node.memory_bytes))
        return train_in_workers(chunks, limit, listener, stop)


@dataclass(frozen=True)
class _Log:
    """A task's reporter."""

    listener: Listener

    def say(self, text: str) -> None:
        self.listener.note(text)

    def progress(self, budgets: Mapping[Path, int]) -> AbstractContextManager[Listener]:
        return nullcontext(self.listener)


@dataclass(frozen=True)
class ArrayTask:
    """What is sent to the node. It is also the listener of its own training."""

    submission: Submission
    index: int
    settings: SlurmSettings
    working_directory: Path
    import_path: list[str]
    chunks: bytes  # still pickled, as they may hold classes that only `import_path` leads to

    def run(self) -> None:
        stop = Stop.on_signals()
        # In place of submitit's handlers, which would requeue in the middle of an update.
        signal.signal(signal.SIGUSR2, lambda *_: signal.raise_signal(signal.SIGTERM))
        signal.signal(signal.SIGCONT, signal.SIG_DFL)
        if not self.submission.claim.exists():
            sys.exit("This array was given up, so it may no longer train. Use rlrun resume.")
        sys.path += [folder for folder in self.import_path if folder not in sys.path]
        with chdir(self.working_directory):
            chunks = pickle.loads(self.chunks)
            for chunk in chunks:
                if not stop.signal:
                    self._train(chunk, stop)
        if stop.signal and not all(standing(job).is_over for c in chunks for job in c.jobs):
            sys.exit(self._requeue())

    def _train(self, chunk: Chunk, stop: Stop) -> None:
        """After a hard kill, some of its jobs may be over, and the others at different points. And
        if the node's GPU fails its check, they are planned anew for the task's cores."""
        node = Host.local()
        host = Host(
            min(node.cores, self.settings.cpus),  # not every cluster confines its tasks
            min(node.memory_bytes, self.settings.host.memory_bytes),
            node.has_gpu and self.settings.has_gpu,
        )
        chunk = replace(chunk, threads=min(chunk.threads, host.cores))
        runs = [
            SavedRun(j.folder, dict(flattened(dict(j.config), "")), j.settings) for j in chunk.jobs
        ]
        runs = [run for run in runs if self._is_whole(run)]
        try:
            run_jobs(
                [(run, chunk.spec) for run in runs],
                _OnNode(fused=True, node=host),
                _Log(self),
                stop,
                pack=lambda _, pending: regroup([chunk], *pending, host),
            )
        except Refusal as refusal:
            for run in runs:
                self._fail(run, refusal)

    def _is_whole(self, run: SavedRun) -> bool:
        """A damaged checkpoint is no reason to give up on the chunk's other jobs."""
        try:
            run.checkpoint()
        except Refusal as damage:
            self._fail(run, damage)
            return False
        return True

    def _fail(self, run: SavedRun, refusal: Refusal) -> None:
        self.finished(run.folder, give_up(run.job(), self, "failed", str(refusal)))

    def _requeue(self) -> str:
        """Returns the log's last line. Slurm signals a task that it has cancelled or requeued, but
        also one that is only warned, of its time limit or of pre-emption; that one asks itself."""
        if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= self.settings.max_requeues:
            return f"Stopped: hydra.launcher.max_requeues={self.settings.max_requeues} is used up."
        for pause in REQUEUE_PAUSES_SECONDS:
            time.sleep(pause)
            try:
                entry = queue.entries(self.submission.name).get(self.index)
                if not entry or (entry.state != "RUNNING" and entry.reason != "TimeLimit"):
                    return "Stopped by Slurm."
                queue.run("scontrol", "requeue", entry.id)
                return "Stopped and requeued."
            except queue.SlurmError as error:
                failure = f"Stopped, but could not requeue: {error}."
        return failure

    def progress(self, folder: Path, steps: int, mean_return: float | None) -> None:
        """The submitting command reads it from the summaries."""

    def note(self, text: str) -> None:
        with self.submission.notes(self.index).open("a", encoding="utf-8") as notes:
            print(text, file=notes)

    def finished(self, folder: Path, summary: Summary) -> None:
        print(f"{folder.name}: {summary.status} at step {summary.steps:,}")
