"""`rlrun resume`: go on with a run or a sweep from its checkpoints."""

import argparse
import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hydra.core.override_parser.types import Override

from rlrun.analysis.diagnosis import diagnosed
from rlrun.cli import closing, overrides, slurm, tune
from rlrun.cli.folders import STUDY_FILE, SWEEP_FILE
from rlrun.cli.launch import Training
from rlrun.cli.planning import refuse_missing_gpu
from rlrun.cli.progress import Display
from rlrun.cli.resolver import flattened, nested
from rlrun.cli.saved import CONFIG_FILE, SavedRun, add_changes, open_run, read_changes
from rlrun.cli.schema import Flat
from rlrun.cli.terminal import say
from rlrun.envs.interface import Task
from rlrun.envs.make import inspect_task
from rlrun.errors import Refusal, did_you_mean
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.files import starts_as_marked
from rlrun.records.lock import locked
from rlrun.records.summary import Summary
from rlrun.records.sweep import SWEEP_INDEX_FILE, SweepIndex
from rlrun.settings import Job
from rlrun.sweep.grouping import make_chunks, regroup
from rlrun.sweep.slurm_settings import SlurmSettings
from rlrun.sweep.slurm_submission import Submission, standing
from rlrun.sweep.slurm_watch import Watch
from rlrun.sweep.workers import Stop
from rlrun.training.check import check

# None of these changes what has been learnt so far.
LIMITS = ("total_steps", "max_episodes", "solved.stop")
CHANGEABLE = (*LIMITS, "workers", "device", "checkpoint.every_seconds", "checkpoint.max_time_share")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("rlrun resume", description="Go on with a run or a sweep.")
    parser.add_argument("folder", type=Path, metavar="DIR", help="the run's or the sweep's folder")
    keys = (
        f"{', '.join(CHANGEABLE)}, hydra/launcher, hydra.launcher.*;"
        " for a search of rlrun tune, trials and workers"
    )
    parser.add_argument("changes", nargs="*", metavar="KEY=VALUE", help=keys)
    typed = parser.parse_args(arguments)
    root = typed.folder.expanduser()
    if (root / STUDY_FILE).is_file():
        return tune.resume(root, typed.changes)
    changes, about_launcher = _changes(typed.changes)
    index = _sweep_index(root)
    folders = [root / job.folder for job in index.jobs] if index else [root]
    runs = [open_run(folder, changes) for folder in folders]
    with locked(root):
        stop = Stop.on_signals()
        if submission := slurm.still_queued(root, may_follow=not typed.changes):
            summaries = _follow(runs, submission, stop)
        else:
            cluster = slurm.on_resume(root, about_launcher)
            summaries = _resume(runs, changes, bool(index and index.fused), stop, cluster)
        if index:
            closing.close_sweep(_with_limits(index, root), summaries, root)
        else:
            closing.close_run(summaries[0], root)
    return closing.exit_status(summaries, stop.signal)


def _changes(lines: Sequence[str]) -> tuple[Flat, list[Override]]:
    """Those to the runs, and those to the launcher."""
    typed = [overrides.parse(line) for line in lines]
    about_launcher = list(filter(slurm.is_about_launcher, typed))
    for override in typed:
        if (key := override.key_or_group) not in CHANGEABLE and override not in about_launcher:
            raise Refusal(
                f"{key} cannot be changed on resume.{did_you_mean(key, CHANGEABLE)} Start a new "
                f"run to change it. These can be: {', '.join(CHANGEABLE)}."
            )
        if override.is_sweep_override() or override.is_delete():
            raise Refusal(f"{overrides.line_of(override)}: give {key} one value.")
    return {o.key_or_group: o.value() for o in typed if o not in about_launcher}, about_launcher


def _sweep_index(root: Path) -> SweepIndex | None:
    if not (root / SWEEP_FILE).is_file():
        return None
    if not (root / SWEEP_INDEX_FILE).is_file():
        raise Refusal(f"{root} was stopped before any job was set up. Run its command again.")
    try:
        return SweepIndex.read(root)
    except (ValueError, KeyError, TypeError):
        raise Refusal(
            f"{root / SWEEP_INDEX_FILE} is damaged. Resume its jobs one by one."
        ) from None


def _follow(runs: Sequence[SavedRun], submission: Submission, stop: Stop) -> list[Summary]:
    say(f"The Slurm job {submission.name} is still at work. Following it; Ctrl-C cancels it.")
    jobs = [Job(run.settings, nested(run.values), run.folder) for run in runs]
    sent = {folder for task in submission.tasks for folder in task}
    followed = [job for job in jobs if job.folder.resolve() in sent]
    with Display(followed) as display:
        summaries = Watch(submission, followed, display, stop).until_over()
    return [summaries.get(job.folder) or standing(job) for job in jobs]


def _resume(
    runs: Sequence[SavedRun], changes: Flat, fused: bool, stop: Stop, cluster: SlurmSettings | None
) -> list[Summary]:
    summaries = {run.folder: last_summary(run.folder, run.settings.seed) for run in runs}
    pending = [run for run in runs if not _has_ended(run, summaries[run.folder])]
    saved = {run.folder: checkpoint_of(run) for run in pending if (run.folder / LATEST).exists()}
    if "total_steps" in changes:
        _refuse_going_back(runs, summaries)
    tasks = _checked_tasks(runs)
    refuse_missing_gpu([run.settings for run in pending], cluster)
    if cluster and pending:
        slurm.accepted(cluster)
    if changes:
        try:
            for run in runs:
                add_changes(run.folder, {key: run.values[key] for key in changes})
        except OSError as error:
            raise Refusal(
                f"Cannot write {error.filename or 'in the folder'}: {error.strerror}."
            ) from None
    jobs = {run.folder: Job(run.settings, nested(run.values), run.folder) for run in runs}
    for folder in jobs.keys() - {run.folder for run in pending}:  # a kill may have come first
        summaries[folder] = diagnosed(jobs[folder], summaries[folder], say)
    if not pending:
        say("Nothing is left to train. To train for longer, add total_steps=N.")
        return list(summaries.values())
    _announce(runs, pending, saved)

    chunks = make_chunks(list(jobs.values()), tasks, fused, cluster.has_gpu if cluster else None)
    chunks = regroup(chunks, {run.folder for run in pending}, saved)
    training = Training([jobs[run.folder] for run in pending], chunks, stop, cluster)
    with training.display:
        results = (
            training.in_workers()
            if fused or cluster
            else [training.here(n) for n in range(len(pending))]
        )
    summaries.update(zip([run.folder for run in pending], results, strict=True))
    return list(summaries.values())


def last_summary(folder: Path, seed: int) -> Summary:
    try:
        return Summary.read(folder)
    except (OSError, ValueError):  # it never started; or else its checkpoint knows better
        return Summary("running", seed)


def _has_ended(run: SavedRun, summary: Summary) -> bool:
    """A run that diverged would only do so again. One that failed may now get further."""
    solved = summary.solved_at_step is not None
    finished = run.settings.is_finished(summary.steps, summary.episodes, solved)
    if summary.status == "finished" and not finished and not (run.folder / LATEST).exists():
        raise Refusal(f"{run.folder} cannot be extended without its {LATEST}. Start a new run.")
    return summary.status == "diverged" or (summary.status == "finished" and finished)


def checkpoint_of(run: SavedRun) -> Checkpoint:
    """Once it is known to be whole, and to belong with the run's config and records."""
    saved = Checkpoint.open(run.folder / LATEST)
    saved.arrays()
    now = json.loads(json.dumps(run.values))
    for key, then in flattened(saved.header["config"], ""):
        if key not in CHANGEABLE and now.get(key) != then:
            raise Refusal(
                f"{key} is {now.get(key)} in {run.folder / CONFIG_FILE}, but the checkpoint was "
                f"trained with {then}. Put that back, or start a new run."
            )
    for name, mark in saved.header["marks"].items():
        if not starts_as_marked(run.folder / name, mark):
            raise Refusal(
                f"{run.folder / name} is missing or was edited after the checkpoint. Put the "
                "original back. Without the checkpoints folder, an unfinished run starts over."
            )
    return saved


def _refuse_going_back(runs: Sequence[SavedRun], summaries: dict[Path, Summary]) -> None:
    for run in runs:
        steps, limit = summaries[run.folder].steps, run.settings.total_steps
        if limit < steps and limit != open_run(run.folder).settings.total_steps:
            raise Refusal(
                f"total_steps={limit} is below the {steps} steps that {run.folder} has taken. "
                "It counts from the run's start, so give a larger number."
            )


def _checked_tasks(runs: Sequence[SavedRun]) -> list[Task]:
    tasks: dict[str, Task] = {}
    for run in runs:
        if (structure := run.settings.structure()) not in tasks:
            tasks[structure] = inspect_task(run.settings.env)
            check(run.settings, tasks[structure])
    return [tasks[run.settings.structure()] for run in runs]


def _announce(
    runs: Sequence[SavedRun], pending: Sequence[SavedRun], saved: dict[Path, Checkpoint]
) -> None:
    if len(runs) > 1:
        jobs, fresh = closing.counted(len(runs), "job"), len(pending) - len(saved)
        say(f"Resuming {len(pending):,} of {jobs}; {fresh:,} of them from the start.")
    elif saved:
        say(f"Resuming {runs[0].folder} from step {saved[runs[0].folder].header['steps']:,}.")
    else:
        say(f"{runs[0].folder} has no checkpoint yet, so it starts over.")


def _with_limits(index: SweepIndex, root: Path) -> SweepIndex:
    """The commands that repeat a job then train for as long as it did."""
    jobs = []
    for job in index.jobs:
        changes = read_changes(root / job.folder)
        limits = {key: f"{key}={json.dumps(changes[key])}" for key in LIMITS if key in changes}
        words = [w for w in shlex.split(job.command) if w.partition("=")[0] not in limits]
        jobs.append(replace(job, command=shlex.join([*words, *limits.values()])))
    return replace(index, jobs=jobs)
