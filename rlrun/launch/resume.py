"""Goes on with a run or a sweep from its folder."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlrun.config.changes import resume_changes
from rlrun.config.folders import SWEEP_FILE
from rlrun.config.overrides import parse
from rlrun.config.saved import LIMITS, SavedRun, add_changes, open_run, read_changes
from rlrun.config.schema import Flat
from rlrun.errors import Refusal
from rlrun.launch.jobs import Pending, run_jobs, stopping_on_signals
from rlrun.launch.launchers import Launcher
from rlrun.launch.planning import one_of_each_structure
from rlrun.launch.reporter import Reporter
from rlrun.launch.results import Launched, rank_sweep
from rlrun.launch.slurm import request as slurm
from rlrun.launch.slurm.submission import Submission
from rlrun.launch.slurm.watch import Watch
from rlrun.launch.workers import Stop
from rlrun.records.lock import locked
from rlrun.records.summary import Summary
from rlrun.records.sweep import SWEEP_INDEX_FILE, SweepIndex
from rlrun.training.check import check
from rlrun.training.copies import tried_envs
from rlrun.wording import counted


def resume(root: Path, overrides: Sequence[str], reporter: Reporter) -> Launched:
    typed = [parse(line) for line in overrides]
    about_launcher = list(filter(slurm.is_about_launcher, typed))
    changes = resume_changes(typed, exempt=about_launcher)
    index = _sweep_index(root)
    folders = [root / job.folder for job in index.jobs] if index else [root]
    runs = [open_run(folder, changes) for folder in folders]
    with locked(root), stopping_on_signals() as stop:
        if submission := slurm.still_queued(root, may_follow=not typed):
            summaries = _follow(runs, submission, reporter, stop)
        else:
            launcher = Launcher(bool(index and index.fused), slurm.on_resume(root, about_launcher))
            summaries = _train(runs, changes, launcher, reporter, stop)
        ranking = rank_sweep(_with_limits(index, root), summaries.values(), root) if index else None
    return Launched(root, summaries, stop.signal, ranking)


def _sweep_index(root: Path) -> SweepIndex | None:
    if not (root / SWEEP_FILE).is_file():
        return None
    if not (root / SWEEP_INDEX_FILE).is_file():
        raise Refusal(f"{root} was stopped before any job was set up. Run its command again.")
    try:
        return SweepIndex.read(root)
    except (OSError, ValueError):
        raise Refusal(
            f"{root / SWEEP_INDEX_FILE} is damaged. Resume its jobs one by one."
        ) from None


def _follow(
    runs: Sequence[SavedRun], submission: Submission, reporter: Reporter, stop: Stop
) -> dict[Path, Summary]:
    reporter.say(
        f"The Slurm job {submission.name} is still at work. Following it; Ctrl-C cancels it."
    )
    sent = {folder for task in submission.tasks for folder in task}
    followed = [run.job() for run in runs if run.folder.resolve() in sent]
    with reporter.progress({job.folder: job.settings.total_steps for job in followed}) as listener:
        summaries = Watch(submission, followed, listener, stop).until_over()
    return {run.folder: summaries.get(run.folder) or run.summary() for run in runs}


def _train(
    runs: Sequence[SavedRun], changes: Flat, launcher: Launcher, reporter: Reporter, stop: Stop
) -> dict[Path, Summary]:
    if "total_steps" in changes:
        _refuse_going_back(runs)
    with slurm.memory_of(launcher.slurm):
        specs = tried_envs(settings := [run.settings for run in runs])
        for each, spec in one_of_each_structure(zip(settings, specs, strict=True)):
            check(each, spec)

    def on_accepted(pending: Pending) -> None:
        if launcher.slurm and pending.folders:
            slurm.accepted(launcher.slurm)
        _record_changes(runs, changes)
        reporter.say(_announcement(runs, pending))

    jobs = list(zip(runs, specs, strict=True))
    return run_jobs(jobs, launcher, reporter, stop, on_accepted=on_accepted)


def _refuse_going_back(runs: Sequence[SavedRun]) -> None:
    for run in runs:
        steps, limit = run.summary().steps, run.settings.total_steps
        if limit < steps and limit != open_run(run.folder).settings.total_steps:
            raise Refusal(
                f"total_steps={limit} is below the {steps} steps that {run.folder} has taken. "
                "It counts from the run's start, so give a larger number."
            )


def _record_changes(runs: Sequence[SavedRun], changes: Flat) -> None:
    try:
        for run in runs if changes else ():
            add_changes(run.folder, {key: run.values[key] for key in changes})
    except OSError as error:
        place = error.filename or "in the folder"
        raise Refusal(f"Cannot write {place}: {error.strerror}.") from None


def _announcement(runs: Sequence[SavedRun], pending: Pending) -> str:
    folders, saved = pending
    if not folders:
        return "Nothing is left to train. To train for longer, add total_steps=N."
    if len(runs) > 1:
        jobs, fresh = counted(len(runs), "job"), len(folders) - len(saved)
        return f"Resuming {len(folders):,} of {jobs}; {fresh:,} of them from the start."
    if saved:
        return f"Resuming {runs[0].folder} from step {saved[runs[0].folder].header['steps']:,}."
    return f"{runs[0].folder} has no checkpoint yet, so it starts over."


def _with_limits(index: SweepIndex, root: Path) -> SweepIndex:
    """The commands that repeat a job then train for as long as it did."""
    jobs = []
    for job in index.jobs:
        changes = read_changes(root / job.folder)
        limits = {key: f"{key}={json.dumps(changes[key])}" for key in LIMITS if key in changes}
        words = [w for w in shlex.split(job.command) if w.partition("=")[0] not in limits]
        jobs.append(replace(job, command=shlex.join([*words, *limits.values()])))
    return replace(index, jobs=jobs)
