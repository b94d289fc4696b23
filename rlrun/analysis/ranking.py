"""Ranking configurations over their seeds, and results.csv."""

import csv
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Literal

from rlrun.analysis import bands
from rlrun.analysis.statistics import Interval, interquartile_mean, iqm_interval
from rlrun.records.curves import NO_CURVE, Curve
from rlrun.records.summary import Summary

RESULTS_FILE = "results.csv"
RETURNS = "return/train"


@dataclass(frozen=True)
class Outcome:
    """One run. Runs with equal `env` and `labels` differ only in seed."""

    env: str
    labels: Mapping[str, str]  # the values that set its configuration apart
    command: str  # trains that configuration again
    summary: Summary
    curves: Mapping[str, Curve] = field(default_factory=dict)  # by TensorBoard tag
    folder: str = ""
    scored_on: Literal["evaluation", "training"] = "evaluation"  # the same throughout a table

    @property
    def score(self) -> float | None:
        """Its final return. Failure is worse than any. A run has none if it is not over, or if no
        episode ended in it."""
        summary = self.summary
        if summary.status != "finished":
            return None if self.is_waiting else -math.inf
        trained = self.scored_on == "training"
        value = summary.train_return_mean if trained else summary.eval_return_mean
        return value if value is None or math.isfinite(value) else -math.inf

    @property
    def is_waiting(self) -> bool:
        return self.summary.status in ("running", "interrupted")


@dataclass(frozen=True)
class Row:
    """One configuration. Its figures are of its runs' scores."""

    env: str
    labels: Mapping[str, str]
    command: str
    outcomes: Sequence[Outcome]
    iqm: float | None  # None if more seeds failed than it trims, or none came to an end
    mean: float | None  # of the seeds that finished
    std: float | None
    auc: float | None  # under the training returns, per step; an IQM over seeds like `iqm`
    seeds: int  # that came to an end: an interrupted one says nothing either way
    failed: int  # or diverged
    diverged: int
    steps_to_solve: float | None  # the median, if more than half of the seeds solved the env
    interval: Interval | None  # of `iqm`, if there are enough seeds
    rank: int = 0  # within its env

    @property
    def scores(self) -> list[float]:
        return _scores(self.outcomes)

    @property
    def range(self) -> Interval | None:
        """From the worst seed to the best, if there are several and not all failed."""
        several = self.seeds > max(self.failed, 1)
        return Interval(min(scores := self.scores), max(scores)) if several else None

    @property
    def scored_on(self) -> str:
        return self.outcomes[0].scored_on

    @property
    def waiting(self) -> int:
        return sum(outcome.is_waiting for outcome in self.outcomes)

    @property
    def diagnoses(self) -> str:
        """Such as `collapsed policy (3 of 5)`, the most common first."""
        counts = Counter(d.name for outcome in self.outcomes for d in outcome.summary.diagnoses)
        runs = len(self.outcomes)
        return ", ".join(f"{name} ({count} of {runs})" for name, count in counts.most_common())

    def band(self, tag: str, points: int) -> bands.Band:
        """Each seed counts while it lasts, but one that was done early keeps its last return."""
        until = max(outcome.summary.steps for outcome in self.outcomes)
        curves = [
            bands.held(curve, until)
            if outcome.summary.status == "finished" and tag.startswith("return/")
            else curve
            for outcome in self.outcomes
            if (curve := outcome.curves.get(tag))
        ]
        return bands.band(curves, points)


def rank(outcomes: Iterable[Outcome]) -> list[Row]:
    """A row for each configuration: env by env, and within an env the best first."""
    envs: dict[str, dict[frozenset[tuple[str, str]], list[Outcome]]] = defaultdict(dict)
    for outcome in outcomes:
        envs[outcome.env].setdefault(frozenset(outcome.labels.items()), []).append(outcome)
    return [row for groups in envs.values() for row in _table(list(groups.values()))]


def by_env(rows: Iterable[Row]) -> dict[str, list[Row]]:
    return {env: list(group) for env, group in groupby(rows, key=lambda row: row.env)}


def write_csv(rows: Sequence[Row], keys: Sequence[str], file: Path) -> None:
    figures = ["iqm", "mean", "std", "seeds", "failed", "steps_to_solve"]
    more = ["iqm_low", "iqm_high", "auc", "diverged", "diagnoses"]
    more += ["worst_seed_return", "best_seed_return", "scored_on"]
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(["rank", "ranked_on", *map(_inert, keys), *figures, "command", *more])
        for row in rows:
            writer.writerow(
                [
                    *(row.rank, _inert(row.env)),
                    *(_inert(row.labels.get(key, "")) for key in keys),
                    *(getattr(row, name) for name in figures),
                    _inert(row.command),
                    *(row.interval or (None, None)),
                    *(row.auc, row.diverged, _inert(row.diagnoses)),
                    *(row.range or (None, None)),
                    row.scored_on,
                ]
            )


def _table(configurations: Sequence[Sequence[Outcome]]) -> list[Row]:
    """If a run finished without an evaluation, only training returns can compare it with others."""
    summaries = [outcome.summary for outcomes in configurations for outcome in outcomes]
    if any(each.status == "finished" and each.eval_return_mean is None for each in summaries):
        configurations = [[replace(o, scored_on="training") for o in c] for c in configurations]
    until = max(summary.steps for summary in summaries)
    rows = sorted((_row(outcomes, until) for outcomes in configurations), key=_order)
    return [replace(row, rank=place) for place, row in enumerate(rows, 1)]


def _scores(outcomes: Iterable[Outcome]) -> list[float]:
    return [score for outcome in outcomes if (score := outcome.score) is not None]


def _row(outcomes: Sequence[Outcome], until: int) -> Row:
    scores = _scores(outcomes)
    iqm = _iqm(scores)
    finished = [o for o in outcomes if o.score is not None and o.score > -math.inf]
    returns = _scores(finished)
    failed = len(scores) - len(returns)
    areas = [bands.area(o.curves.get(RETURNS, NO_CURVE), until) for o in finished]
    # An unsolved seed is slower than any other.
    solved = [step for o in finished if (step := o.summary.solved_at_step) is not None]
    steps = solved + [math.inf] * (len(scores) - len(solved))
    return Row(
        env=outcomes[0].env,
        labels=outcomes[0].labels,
        command=outcomes[0].command,
        outcomes=outcomes,
        iqm=iqm,
        mean=fmean(returns) if returns else None,
        std=stdev(returns) if len(returns) > 1 else None,
        auc=_iqm(areas + [-math.inf] * failed),
        seeds=len(scores),
        failed=failed,
        diverged=sum(outcome.summary.status == "diverged" for outcome in outcomes),
        steps_to_solve=_finite(median(steps)) if steps else None,
        interval=None if iqm is None else iqm_interval(scores),
    )


def _iqm(scores: Sequence[float]) -> float | None:
    if not scores or any(map(math.isnan, scores)):
        return None
    return _finite(float(interquartile_mean(scores)))


def _order(row: Row) -> tuple[float, ...]:
    """Ties, which are common where returns have a ceiling, go to the safer and the quicker.
    Configurations that are still training go by how they are doing."""
    means = (outcome.summary.train_return_mean for outcome in row.outcomes)
    so_far = [mean for mean in means if mean is not None and math.isfinite(mean)]
    return (
        math.inf if row.iqm is None else -row.iqm,
        row.failed / row.seeds if row.seeds else 1.0,
        math.inf if row.mean is None else -row.mean,
        math.inf if row.steps_to_solve is None else row.steps_to_solve,
        -fmean(so_far) if so_far else math.inf,
    )


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula. Negative numbers stay numbers."""
    try:
        float(text)
    except ValueError:
        if text.lstrip().startswith(("=", "+", "-", "@")):
            return f"'{text}"
    return text
