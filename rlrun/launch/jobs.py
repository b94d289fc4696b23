"""The one way in which jobs come to train: those of a new run or sweep, a resume, a stage of a
search, and a Slurm task. A new job is one that has no checkpoint yet."""

import math
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rlrun.analysis.diagnosis.rules import diagnosed
from rlrun.config.saved import SavedRun
from rlrun.envs.interface import EnvSpec
from rlrun.errors import Refusal
from rlrun.launch.grouping import make_chunks, regroup
from rlrun.launch.launchers import Launcher
from rlrun.launch.planning import refuse_missing_tools
from rlrun.launch.reporter import Reporter
from rlrun.launch.workers import Stop
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.summary import Summary
from rlrun.settings import Job, RunSettings
from rlrun.system.processes import STOP_SIGNALS
from rlrun.training.checkpoints import refuse_misfit
from rlrun.training.chunk import Chunk


class Pending(NamedTuple):
    """The jobs that have steps left to take, and the checkpoints of those that have one."""

    folders: Collection[Path]
    checkpoints: Mapping[Path, Checkpoint]


Pack = Callable[[Sequence[tuple[Job, EnvSpec]], Pending], list[Chunk]]


def run_jobs(
    runs: Sequence[tuple[SavedRun, EnvSpec]],
    launcher: Launcher,
    reporter: Reporter,
    stop: Stop,
    *,
    pack: Pack | None = None,
    pause_at: Callable[[RunSettings], float] = lambda settings: math.inf,
    on_accepted: Callable[[Pending], None] = lambda pending: None,
) -> dict[Path, Summary]:
    """Take each job from wherever it stands to its end, or to the step that `pause_at` gives.

    Whatever is refused is refused before `on_accepted`, and until then nothing is written. Unless
    told how to `pack` them, jobs get the chunks that they have in a sweep of them all.
    """
    jobs = {run.folder: (run.job(), spec) for run, spec in runs}
    summaries = {run.folder: run.summary() for run, _ in runs}
    left = [(r, s) for r, s in runs if has_steps_left(r, summaries[r.folder], pause_at(r.settings))]
    checkpoints = {}
    for run, spec in left:
        if saved := run.checkpoint():
            refuse_misfit(saved, run.settings, spec)
            checkpoints[run.folder] = saved
    pending = Pending(dict.fromkeys(run.folder for run, _ in left), checkpoints)
    refuse_missing_tools([(run.settings, spec) for run, spec in left], launcher.slurm)
    chunks = (pack or _as_a_sweep(launcher))(list(jobs.values()), pending) if left else []
    chunks = [replace(chunk, pause_at=pause_at(chunk.jobs[0].settings)) for chunk in chunks]

    on_accepted(pending)
    for folder, (job, _) in jobs.items():
        if folder not in pending.folders:  # a kill may have come between its end and its diagnosis
            summaries[folder] = diagnosed(job, summaries[folder], reporter.say)
    if chunks:
        budgets = {
            r.folder: int(min(pause_at(r.settings), r.settings.total_steps)) for r, _ in left
        }
        with reporter.progress(budgets) as listener:
            summaries |= launcher.train(chunks, listener, stop)
    return summaries


def has_steps_left(run: SavedRun, summary: Summary, pause: float) -> bool:
    """A finished run has, if its limits were raised."""
    if summary.status != "finished":
        return not (summary.is_over or (summary.status == "interrupted" and summary.steps >= pause))
    solved = summary.solved_at_step is not None
    if run.settings.is_finished(summary.steps, summary.episodes, solved):
        return False
    if not (run.folder / LATEST).exists():
        raise Refusal(f"{run.folder} cannot be extended without its {LATEST}. Start a new run.")
    return True


def _as_a_sweep(launcher: Launcher) -> Pack:
    def pack(jobs: Sequence[tuple[Job, EnvSpec]], pending: Pending) -> list[Chunk]:
        specs = [spec for _, spec in jobs]
        chunks = make_chunks([job for job, _ in jobs], specs, launcher.fused, launcher.host)
        is_new = len(pending.folders) == len(jobs) and not pending.checkpoints
        return chunks if is_new else regroup(chunks, *pending, launcher.host)

    return pack


@contextmanager
def stopping_on_signals() -> Iterator[Stop]:
    """Inside it, a signal asks the jobs to save and stop. The earlier handlers then come back."""
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        yield Stop.on_signals()
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                signal.signal(number, handler or signal.SIG_DFL)
