"""`rlrun resume`: go on with a run or a sweep from its checkpoints."""

import argparse
import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hydra.core.override_parser.types import Override

from rlrun.analysis.diagnosis.rules import diagnosed
from rlrun.cli import summaries as closing
from rlrun.cli import tune
from rlrun.cli.progress import Display
from rlrun.cli.terminal import say
from rlrun.config import overrides
from rlrun.config.folders import SWEEP_FILE
from rlrun.config.saved import CHANGEABLE, LIMITS, SavedRun, add_changes, open_run, read_changes
from rlrun.config.schema import Flat
from rlrun.envs.interface import EnvSpec
from rlrun.errors import Refusal, did_you_mean
from rlrun.launch.grouping import make_chunks, regroup
from rlrun.launch.launcher import Training
from rlrun.launch.planning import refuse_missing_gpu
from rlrun.launch.slurm import request as slurm
from rlrun.launch.slurm.settings import SlurmSettings
from rlrun.launch.slurm.submission import Submission
from rlrun.launch.slurm.watch import Watch
from rlrun.launch.workers import Stop
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.lock import locked
from rlrun.records.summary import Summary
from rlrun.records.sweep import STUDY_FILE, SWEEP_INDEX_FILE, SweepIndex
from rlrun.training.check import check
from rlrun.training.checkpoints import refuse_misfit
from rlrun.training.copies import tried_envs
from rlrun.training.engines import refuse_missing_compiler
from rlrun.wording import counted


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
    except (OSError, ValueError):
        raise Refusal(
            f"{root / SWEEP_INDEX_FILE} is damaged. Resume its jobs one by one."
        ) from None


def _follow(runs: Sequence[SavedRun], submission: Submission, stop: Stop) -> list[Summary]:
    say(f"The Slurm job {submission.name} is still at work. Following it; Ctrl-C cancels it.")
    sent = {folder for task in submission.tasks for folder in task}
    followed = [run.job() for run in runs if run.folder.resolve() in sent]
    with Display(followed) as display:
        summaries = Watch(submission, followed, display, stop).until_over()
    return [summaries.get(run.folder) or run.summary() for run in runs]


def _resume(
    runs: Sequence[SavedRun], changes: Flat, fused: bool, stop: Stop, cluster: SlurmSettings | None
) -> list[Summary]:
    summaries = {run.folder: run.summary() for run in runs}
    pending = [run for run in runs if not _has_ended(run, summaries[run.folder])]
    saved = {run.folder: found for run in pending if (found := run.checkpoint())}
    if "total_steps" in changes:
        _refuse_going_back(runs, summaries)
    with slurm.memory_of(cluster):
        specs = _checked_specs(runs)
    for run, spec in zip(runs, specs, strict=True):
        if run.folder in saved:
            refuse_misfit(saved[run.folder], run.settings, spec)
    if not cluster:
        due = {run.folder for run in pending}
        kinds = {
            r.settings.structure(): (r, t)
            for r, t in zip(runs, specs, strict=True)
            if r.folder in due
        }
        for run, spec in kinds.values():
            refuse_missing_compiler(run.settings, spec)
    refuse_missing_gpu([run.settings for run in pending], cluster)
    if cluster and pending:
        slurm.accepted(cluster)
    jobs = {run.folder: run.job() for run in runs}
    host = cluster.host if cluster else None
    chunks = make_chunks(list(jobs.values()), specs, fused, host) if pending else []
    chunks = regroup(chunks, {run.folder for run in pending}, saved, host)
    if changes:
        try:
            for run in runs:
                add_changes(run.folder, {key: run.values[key] for key in changes})
        except OSError as error:
            raise Refusal(
                f"Cannot write {error.filename or 'in the folder'}: {error.strerror}."
            ) from None
    for folder in jobs.keys() - {run.folder for run in pending}:  # a kill may have come first
        summaries[folder] = diagnosed(jobs[folder], summaries[folder], say)
    if not pending:
        say("Nothing is left to train. To train for longer, add total_steps=N.")
        return list(summaries.values())
    _announce(runs, pending, saved)

    training = Training([jobs[run.folder] for run in pending], chunks, stop, cluster)
    with training.display:
        results = (
            training.in_workers()
            if fused or cluster
            else [training.here(n) for n in range(len(pending))]
        )
    summaries.update(zip([run.folder for run in pending], results, strict=True))
    return list(summaries.values())


def _has_ended(run: SavedRun, summary: Summary) -> bool:
    """A finished run has not, if its limits were raised."""
    solved = summary.solved_at_step is not None
    if summary.status != "finished" or run.settings.is_finished(
        summary.steps, summary.episodes, solved
    ):
        return summary.is_over
    if not (run.folder / LATEST).exists():
        raise Refusal(f"{run.folder} cannot be extended without its {LATEST}. Start a new run.")
    return False


def _refuse_going_back(runs: Sequence[SavedRun], summaries: dict[Path, Summary]) -> None:
    for run in runs:
        steps, limit = summaries[run.folder].steps, run.settings.total_steps
        if limit < steps and limit != open_run(run.folder).settings.total_steps:
            raise Refusal(
                f"total_steps={limit} is below the {steps} steps that {run.folder} has taken. "
                "It counts from the run's start, so give a larger number."
            )


def _checked_specs(runs: Sequence[SavedRun]) -> list[EnvSpec]:
    settings = [run.settings for run in runs]
    specs = tried_envs(settings)
    for each, spec in {
        s.structure(): (s, t) for s, t in zip(settings, specs, strict=True)
    }.values():
        check(each, spec)
    return specs


def _announce(
    runs: Sequence[SavedRun], pending: Sequence[SavedRun], saved: dict[Path, Checkpoint]
) -> None:
    if len(runs) > 1:
        jobs, fresh = counted(len(runs), "job"), len(pending) - len(saved)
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
