"""What a launch ends with: each job's summary and, for a sweep, its ranking and its files."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlrun.analysis import ranking
from rlrun.analysis.bands import training_returns
from rlrun.config import naming
from rlrun.config.overrides import line_of
from rlrun.config.resolver import Resolved
from rlrun.errors import Refusal
from rlrun.records.curves import read_episodes
from rlrun.records.events import write_band
from rlrun.records.files import replacing
from rlrun.records.summary import Summary
from rlrun.records.sweep import Listed, SweepIndex, env_name

MEANS_FOLDER = "_mean"  # no job's name starts so, and TensorBoard puts its chart first
BAND_POINTS = 100


@dataclass(frozen=True)
class Ranking:
    index: SweepIndex
    rows: list[ranking.Row]
    file: Path | None  # results.csv, unless it could not be written
    unwritten: str = ""  # why that, or else TensorBoard's means, could not be


@dataclass(frozen=True)
class Launched:
    folder: Path  # the run's or the sweep's
    summaries: dict[Path, Summary]  # by each job's folder
    signal: int  # that interrupted it, or 0
    ranking: Ranking | None = None  # of a sweep

    @property
    def exit_status(self) -> int:
        if self.signal:
            return 128 + self.signal
        return int(any(s.status != "finished" or s.error for s in self.summaries.values()))


def index_sweep(
    jobs: Sequence[Resolved],
    names: Sequence[Path],
    swept: Sequence[str],
    command: Sequence[str],
    fused: bool,
) -> SweepIndex:
    keys = [key for key in swept if key != "seed"]
    listed = [
        Listed(
            folder=name.as_posix(),
            env=env_name(job.values),
            labels=naming.labels(job, keys),
            command=shlex.join([*command, *_without_swept_seed(job, swept)]),
        )
        for job, name in zip(jobs, names, strict=True)
    ]
    return SweepIndex(keys, fused, listed)


def _without_swept_seed(job: Resolved, swept: Sequence[str]) -> Iterable[str]:
    return [line_of(o) for o in job.overrides if o.key_or_group != "seed" or "seed" not in swept]


def outcome_of(job: Listed, summary: Summary, root: Path) -> ranking.Outcome:
    try:
        curves = {ranking.RETURNS: training_returns(read_episodes(root / job.folder))}
    except Refusal:  # the job never started
        curves = {}
    return ranking.Outcome(job.env, job.labels, job.command, summary, curves)


def write_results(rows: Sequence[ranking.Row], keys: Sequence[str], root: Path) -> Path:
    with replacing(file := root / ranking.RESULTS_FILE) as draft:
        ranking.write_csv(rows, keys, draft)
    return file


def rank_sweep(index: SweepIndex, summaries: Iterable[Summary], root: Path) -> Ranking:
    """Also writes results.csv and TensorBoard's means over seeds."""
    jobs = zip(index.jobs, summaries, strict=True)
    rows, file = ranking.rank(outcome_of(job, summary, root) for job, summary in jobs), None
    try:
        file = write_results(rows, index.keys, root)
        _write_means(index, rows, root / MEANS_FOLDER)
    except OSError as cause:
        return Ranking(index, rows, file, unwritten=str(cause.strerror))
    return Ranking(index, rows, file)


def _write_means(index: SweepIndex, rows: Sequence[ranking.Row], folder: Path) -> None:
    """A TensorBoard run for each configuration. Names follow the jobs' order, not the ranks, so
    that they stay the same after a resume."""
    by_labels = {(row.env, *sorted(row.labels.items())): row for row in rows}
    jobs = {(job.env, *sorted(job.labels.items())): job for job in index.jobs}
    names = naming.folder_names([job.labels for job in jobs.values()], index.keys)
    for key, name in zip(jobs, names, strict=True):
        row = by_labels[key]
        if len(row.outcomes) > 1 and len((band := row.band(ranking.RETURNS, BAND_POINTS)).steps):
            trained = sum(outcome.summary.steps for outcome in row.outcomes)
            write_band(folder / name, trained, zip(*(part.tolist() for part in band), strict=True))
