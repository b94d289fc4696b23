"""One task of the array, on its node: train from wherever the jobs stand; requeue if cut off."""

import os
import pickle
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path

from rlrun.analysis.diagnosis.rules import diagnosed
from rlrun.errors import Refusal
from rlrun.launch.grouping import regroup
from rlrun.launch.host import Host
from rlrun.launch.slurm import queue
from rlrun.launch.slurm.settings import SlurmSettings
from rlrun.launch.slurm.submission import Submission, standing
from rlrun.launch.workers import Stop, give_up, train_here, train_in_workers
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.summary import Summary
from rlrun.training.chunk import Chunk
from rlrun.training.memory import workers_that_fit

REQUEUE_PAUSES_SECONDS = (0, 2, 5, 10)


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
        saved = dict(self._pending(chunk))
        checkpoints = {folder: found for folder, found in saved.items() if found}
        node = Host.local()
        cores = min(node.cores, self.settings.cpus)  # not every cluster confines its tasks
        host = Host(
            cores,
            min(node.memory_bytes, self.settings.host.memory_bytes),
            node.has_gpu and self.settings.has_gpu,
        )
        chunk = replace(chunk, threads=min(chunk.threads, cores))
        try:
            parts = regroup([chunk], saved, checkpoints, host)
        except Refusal as refusal:
            for job in chunk.jobs:
                if job.folder in saved:
                    self.finished(job.folder, give_up(job, self, "failed", str(refusal)))
            return
        if len(parts) == 1 and chunk.spec.is_stock:
            train_here(parts[0], self, stop)
        elif parts:  # users' envs get a fresh process for each job
            at_once = max(1, cores // max(part.threads for part in parts))
            limit = min(at_once, workers_that_fit(parts, host.memory_bytes))
            train_in_workers(parts, limit, self, stop)

    def _pending(self, chunk: Chunk) -> Iterator[tuple[Path, Checkpoint | None]]:
        for job in chunk.jobs:
            if (summary := standing(job)).is_over:
                diagnosed(job, summary, self.note)  # the kill may have come first
            else:
                file = job.folder / LATEST
                try:
                    yield job.folder, Checkpoint.open(file) if file.exists() else None
                except Refusal as damage:
                    replace(summary, status="failed", error=str(damage)).write(job.folder)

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
