"""Follows a job array to its end. Results come from the jobs' summaries; Slurm is only asked
whether more can still come."""

import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from rlrun.analysis.diagnosis.rules import diagnosed
from rlrun.errors import Refusal
from rlrun.launch.slurm import queue
from rlrun.launch.slurm.queue import Entry, SlurmError
from rlrun.launch.slurm.submission import Submission, standing
from rlrun.launch.workers import POLL_SECONDS, Listener, Stop, give_up
from rlrun.records.summary import Status, Summary
from rlrun.settings import Job

# The pause between two looks grows with the wait, because a cluster's controller is shared.
PAUSE_SHARE, LONGEST_PAUSE_SECONDS = 0.05, 15.0
DOUBT_SECONDS = 60.0  # a network file system may take this long to show a task's last writes
OUTAGE_SECONDS = 1800.0
# Ends that say nothing against a job's settings, so that the ranking should not count them.
INTERRUPTIONS = ("CANCELLED", "PREEMPTED", "TIMEOUT", "DEADLINE")
ADVICE = {
    "OUT_OF_MEMORY": " Raise hydra.launcher.memory_gb.",
    "TIMEOUT": " Raise hydra.launcher.time_minutes or warning_seconds.",
}


class Watch:
    def __init__(
        self, submission: Submission, jobs: Sequence[Job], listener: Listener, stop: Stop
    ) -> None:
        self.submission, self.listener, self.stop = submission, listener, stop
        self.jobs = jobs
        by_folder = {job.folder.resolve(): job for job in jobs}
        self.open = {  # the jobs that are not over, by task
            index: [by_folder[folder] for folder in folders]
            for index, folders in enumerate(submission.tasks)
        }
        self.summaries: dict[Path, Summary] = {}
        self.entries: dict[int, Entry] = {}  # the latest of each task: Slurm soon forgets them
        self.hopeless: dict[int, Entry] = {}
        self.began = self.answered = self.active = time.monotonic()
        self.quiet_looks = 0  # in a row, in which no task was active
        self.cancelling = False

    def until_over(self) -> dict[Path, Summary]:
        while not self.look():
            share = PAUSE_SHARE * (time.monotonic() - self.began)
            until = time.monotonic() + min(share, LONGEST_PAUSE_SECONDS)
            time.sleep(POLL_SECONDS)
            while time.monotonic() < until and bool(self.stop.signal) == self.cancelling:
                time.sleep(POLL_SECONDS)
        self.submission.claim.unlink(missing_ok=True)
        for job in self.jobs:  # it may have been read before its chunk ended and diagnosed it
            if summary := self.summaries.get(job.folder):
                self.summaries[job.folder] = diagnosed(job, summary, self.listener.note)
        for index, jobs in self.open.items():
            for job in jobs:
                self.record(job, give_up(job, self.listener, *self.verdict(index)))
        return self.summaries

    def look(self) -> bool:
        """Whether the array is over."""
        if self.stop.signal == signal.SIGHUP:  # the terminal has closed, and the array goes on
            sys.exit(128 + signal.SIGHUP)
        try:
            if self.stop.signal not in (0, signal.SIGHUP):
                self.cancel()
            entries = queue.entries(self.submission.name)
            self.take_in(entries)
        except SlurmError as error:
            self.read_folders()
            return self.outlast(error)
        self.read_folders()
        self.answered = time.monotonic()
        if not all(entry.has_ended for entry in entries.values()):
            self.active, self.quiet_looks = self.answered, 0
            return False
        self.quiet_looks += 1
        unexplained = [
            entries.get(index)
            for index, jobs in self.open.items()
            if any(standing(job).status != "failed" for job in jobs)
        ]
        if not unexplained:
            return True
        doubtful = not entries or any(entry and entry.state == "COMPLETED" for entry in unexplained)
        if doubtful and not self.cancelling and self.answered - self.active < DOUBT_SECONDS:
            return False
        return self.quiet_looks > 1  # a task on its way back to the queue can seem to have ended

    def cancel(self) -> None:
        """On every look, since a task may have requeued itself at the same moment."""
        if not self.cancelling:
            self.cancelling, self.began = True, time.monotonic()
            self.listener.note("Cancelling the Slurm job, whose tasks first save checkpoints.")
        queue.run("scancel", f"--name={self.submission.name}")

    def take_in(self, entries: dict[int, Entry]) -> None:
        for index, entry in entries.items():
            before, self.entries[index] = self.entries.get(index), entry
            if entry.is_hopeless and before == entry:  # twice, as a reason can be out of date
                self.hopeless[index] = entry
                queue.run("scancel", entry.id)
            elif entry.state == "PENDING" and before and before.state != "PENDING":
                self.listener.note(f"Slurm task {entry.id} is back in the queue, and will resume.")
            elif entry.state == "PENDING" and entry.reason != "None":
                self.listener.note(f"Waiting in Slurm's queue: {entry.reason}.")
            elif entry.has_ended and entry.state != "COMPLETED" and not self.cancelling:
                self.listener.note(f"Slurm task {entry.id} ended as {entry.state}.")

    def outlast(self, error: SlurmError) -> bool:
        """That Slurm does not answer says nothing about the tasks."""
        if not any(self.open.values()):
            return True
        self.listener.note(f"Slurm does not answer ({error}). Still trying.")
        if time.monotonic() - self.answered > OUTAGE_SECONDS:
            raise Refusal(
                f"Slurm has not answered for {OUTAGE_SECONDS / 60:.0f} minutes. The tasks may "
                "well go on: rlrun resume follows them again."
            )
        return False

    def read_folders(self) -> None:
        for index, jobs in self.open.items():
            if not jobs or ((entry := self.entries.get(index)) and entry.state == "PENDING"):
                continue
            for line in _lines(self.submission.notes(index)):
                self.listener.note(line)
            for job in list(jobs):
                if (summary := standing(job)).steps:
                    self.listener.progress(job.folder, summary.steps, summary.train_return_mean)
                if summary.is_over:  # not a failed one, which a requeued task tries again
                    jobs.remove(job)
                    self.record(job, summary)

    def record(self, job: Job, summary: Summary) -> None:
        self.summaries[job.folder] = summary
        self.listener.finished(job.folder, summary)

    def verdict(self, index: int) -> tuple[Status, str | None]:
        """For the jobs that a task has left unfinished."""
        entry, log = self.entries.get(index), self.submission.log(index)
        if hopeless := self.hopeless.get(index):
            return "failed", (
                f"Slurm can never start its task ({hopeless.reason}). Give rlrun resume other "
                "hydra.launcher settings."
            )
        if self.cancelling and not (entry and entry.state not in (*INTERRUPTIONS, "PENDING")):
            return "interrupted", None
        if not entry or entry.state == "PENDING":
            return "interrupted", "its task was removed from Slurm's queue."
        ending = f"ended as {entry.state}" if entry.has_ended else "vanished from the queue"
        text = f"Slurm task {entry.id} {ending}.{ADVICE.get(entry.state, '')}"
        if entry.state in INTERRUPTIONS:
            return "interrupted", text
        if not log.exists():
            return "failed", f"{text} It left no log: can the node write in {log.parent}?"
        last = "".join(f", which ends: {line[:200]}" for line in _lines(log)[-1:])
        return "failed", f"{text} See {log}{last}"


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text(encoding="utf-8", errors="replace").strip().splitlines()
    except OSError:
        return []
