"""Finds the runs under some folders, and groups those that differ in seed alone."""

import json
import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import yaml

from rlrun.analysis.bands import training_returns
from rlrun.analysis.diagnosis.rules import diagnose
from rlrun.analysis.figures import TAGS
from rlrun.analysis.ranking import RETURNS, Outcome
from rlrun.analysis.report import Configuration
from rlrun.config.flat import nested
from rlrun.config.folders import HYDRA_FOLDER
from rlrun.config.naming import as_text
from rlrun.config.saved import read_changes, read_values
from rlrun.config.schema import Flat
from rlrun.config.stored import read_yaml
from rlrun.errors import Refusal
from rlrun.records.curves import Curves
from rlrun.records.events import flatten
from rlrun.records.summary import SUMMARY_FILE, Summary
from rlrun.records.sweep import STUDY_FILE, Listed, SweepIndex, confirming_search, env_name

# Besides the seed, only what cannot change a run's result.
NOT_COMPARED = ("seed", "workers", "checkpoint.every_seconds", "checkpoint.max_time_share")
GROUP_NAMES = {"algo.name": "algo", "optimizer.name": "optimizer"}
UNRECORDED_GROUPS = ("experiment", "network", "preset")  # only the typed overrides name them
TYPED_LABELS = 3  # beyond so many, typed keys are named only if they tell configurations apart


@dataclass(frozen=True)
class Found:
    folder: Path
    values: Flat
    typed: dict[str, str]
    job: Listed | None  # its entry in a sweep
    trial_of: Path | None  # the search that tried it
    confirms: Path | None  # the search that trained it on a fresh seed
    summary: Summary
    diagnosed: bool  # at its end, by a version of rlrun that does so


def gather(roots: Sequence[Path]) -> tuple[list[Configuration], list[str]]:
    """The configurations, and a note on each run that is left out or incomplete."""
    notes: list[str] = []
    envs: dict[str, dict[str, list[Found]]] = defaultdict(lambda: defaultdict(list))
    for folder in _run_folders(roots):
        try:
            run = _open(folder)
        except Refusal as refusal:
            notes.append(f"Left out {folder}: {refusal}")
            continue
        compared = {key: value for key, value in run.values.items() if key not in NOT_COMPARED}
        envs[env_name(run.values)][repr(sorted(flatten(compared)))].append(run)
    _sweep_jobs.cache_clear()

    configurations = []
    for env, by_values in envs.items():
        groups = [_distinct_seeds(_unbiased(runs, notes), notes) for runs in by_values.values()]
        for runs, labels in zip(groups, _labels(groups), strict=True):
            outcomes = [_outcome(run, env, labels, _command(runs[0]), notes) for run in runs]
            is_trial = any(run.trial_of for run in runs)
            swept = {key for run in runs if run.job and not run.trial_of for key in run.job.labels}
            configurations.append(Configuration(_settings(runs[0]), outcomes, is_trial, swept))
    return configurations, notes


def _run_folders(roots: Sequence[Path]) -> Iterator[Path]:
    seen = set()
    for root in roots:
        for name, inner, _ in os.walk(root, followlinks=True):
            is_new, is_run = (real := Path(name).resolve()) not in seen, HYDRA_FOLDER in inner
            seen.add(real)
            inner[:] = sorted(each for each in inner if is_new and not each.startswith("."))
            if is_new and is_run:
                yield Path(name)


def _open(folder: Path) -> Found:
    values = read_values(folder)
    try:
        lines = read_yaml(folder / HYDRA_FOLDER / "overrides.yaml")
        typed = {key.lstrip("+~"): text for key, _, text in (x.partition("=") for x in lines)}
    except (Refusal, yaml.YAMLError, TypeError, AttributeError):
        typed = {}  # they only help to choose labels
    real = folder.resolve()
    job = next((jobs[real] for p in real.parents if real in (jobs := _sweep_jobs(p))), None)
    trial_of = real.parent if job and (real.parent / STUDY_FILE).is_file() else None
    summary, diagnosed = Summary("running", values["seed"]), True  # if it has not started
    if (file := folder / SUMMARY_FILE).exists():
        try:
            summary, diagnosed = Summary.read(folder), "diagnoses" in json.loads(file.read_bytes())
        except (OSError, ValueError):
            raise Refusal(f"Its {SUMMARY_FILE} is damaged or unreadable.") from None
    return Found(folder, values, typed, job, trial_of, confirming_search(real), summary, diagnosed)


@cache
def _sweep_jobs(root: Path) -> dict[Path, Listed]:
    try:
        return {root / job.folder: job for job in SweepIndex.read(root).jobs}
    except (OSError, ValueError):  # it is no sweep, or else its runs speak for themselves
        return {}


def _unbiased(runs: Sequence[Found], notes: list[str]) -> list[Found]:
    """A search's winner was picked for how its trial's seeds did. Only fresh ones can judge it."""
    confirmed = {run.confirms for run in runs if run.confirms}
    notes += [
        f"Left out {run.folder}: its search has trained the same settings on fresh seeds."
        for run in runs
        if run.trial_of in confirmed
    ]
    return [run for run in runs if run.trial_of not in confirmed]


def _distinct_seeds(runs: Sequence[Found], notes: list[str]) -> list[Found]:
    """A repeat of a seed is no new evidence. The run that got furthest stands for it."""
    kept: dict[int, Found] = {}
    for run in sorted(runs, key=lambda r: (r.summary.status != "finished", -r.summary.steps)):
        first = kept.setdefault(run.values["seed"], run)
        if first is not run:
            notes.append(f"Left out {run.folder}: {first.folder} has the same settings and seed.")
    return [kept[seed] for seed in sorted(kept)]


def _settings(run: Found) -> dict[str, str]:
    return {
        GROUP_NAMES.get(key, key): as_text(value)
        for key, value in flatten(run.values)
        if key not in NOT_COMPARED
    }


def _labels(groups: Sequence[Sequence[Found]]) -> list[dict[str, str]]:
    """A few values that tell one env's configurations apart, swept or typed ones first."""
    facts = [
        {group: first.typed.get(group, "default") for group in UNRECORDED_GROUPS}
        | (first.job.labels if first.job else {})
        | _settings(first)
        | {"run": str(first.folder)}
        for first, *_ in groups
    ]

    def distinct(keys: Sequence[str]) -> int:
        return len({tuple(map(fact.get, keys)) for fact in facts})

    def varies(key: str) -> bool:
        return len({fact[key] for fact in facts if key in fact}) > 1

    runs = [run for group in groups for run in group]
    swept = [key for run in runs if run.job for key in run.job.labels]
    keys = list(filter(varies, dict.fromkeys(["algo", *swept])))
    typed = dict.fromkeys(key for run in runs for key in run.typed if key not in keys)
    varying = list(filter(varies, typed))
    keys += varying[:TYPED_LABELS]
    others = dict.fromkeys(key for fact in facts for key in fact if key != "run")
    for key in [*varying, *others, "run"]:
        if distinct([*keys, key]) > distinct(keys):
            keys.append(key)
    return [{key: fact[key] for key in keys or ["algo"] if key in fact} for fact in facts]


def _command(run: Found) -> str:
    changes = read_changes(run.folder)
    if run.job and not changes:
        return run.job.command
    overrides = [f"{key}={json.dumps(value)}" for key, value in changes.items()]
    return shlex.join(["rlrun", "--config-path", str(run.folder / HYDRA_FOLDER), *overrides])


def _outcome(
    run: Found, env: str, labels: dict[str, str], command: str, notes: list[str]
) -> Outcome:
    outcome = Outcome(env, labels, command, run.summary, folder=str(run.folder))
    if not run.summary.steps:
        return outcome
    try:
        curves = Curves.read(run.folder, TAGS)
    except Refusal:
        notes.append(f"{run.folder} has no curves: its records are missing or damaged.")
        return outcome
    summary = run.summary
    if outcome.is_waiting or not run.diagnosed:
        summary = replace(summary, diagnoses=diagnose(run.folder, summary, nested(run.values)))
    returns = {RETURNS: training_returns(curves.episodes)}
    return replace(outcome, summary=summary, curves=curves | returns)
