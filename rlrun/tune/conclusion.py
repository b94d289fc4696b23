"""A search from its first batch to its verdict."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from optuna.distributions import FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from rlrun.analysis import ranking, verdict
from rlrun.analysis.cells import INTERVAL, RANGE, cells
from rlrun.analysis.statistics import TEST_SEEDS
from rlrun.config.environment import variables_set
from rlrun.config.overrides import parse
from rlrun.launch.jobs import stopping_on_signals
from rlrun.launch.results import write_results
from rlrun.records.summary import Summary
from rlrun.records.sweep import CONFIRMATION_PREFIX
from rlrun.tune.experiment import write_experiment
from rlrun.tune.search import Halted, Search, SearchReporter
from rlrun.tune.space import Space
from rlrun.tune.study import Study
from rlrun.wording import counted

EDGE = 0.05  # of an interval's length


@dataclass(frozen=True)
class Winner:
    trial: int
    settings: dict[str, Any]  # the values of the searched keys
    labels: dict[str, str]  # the same as text
    rivals: list[ranking.Row]  # it and the untuned settings, on fresh seeds
    figure: str  # its result there
    remarks: list[str]
    experiment: Path
    command: str  # that trains it


@dataclass(frozen=True)
class Searched:
    folder: Path
    signal: int = 0  # that interrupted it
    halted: str = ""  # why it cannot go on for now
    trials: int = 0
    complete: int = 0  # trials that trained to the end
    untrained: int = 0  # trials whose settings were refused
    steps: int = 0  # of all the trials
    summaries: dict[str, Summary] = field(default_factory=dict)  # by each job's folder in it
    winner: Winner | None = None

    @property
    def exit_status(self) -> int:
        if self.halted and self.signal:
            return 128 + self.signal
        failed = any(summary.error for summary in self.summaries.values())
        return int(not self.winner or self.untrained > 0 or failed)


def conduct(space: Space, study: Study, root: Path, reporter: SearchReporter) -> Searched:
    request = study.request
    with stopping_on_signals() as stop, variables_set(space.variables):
        search = Search(space, study, root, reporter, stop)
        grid = space.grid(request.trials)
        trials = f"all {len(grid):,} combinations" if grid else counted(request.trials, "trial")
        reporter.begin_search(
            f"Searching {trials}, each on {counted(request.seeds, 'seed')}, in {root}"
        )
        try:
            study.save()  # with what a resume has changed
            for batch in search.batches():
                reporter.show_batch(batch, space.keys)
            return _conclude(search)
        except Halted as halted:
            cause = str(halted)
        except OSError as error:
            cause = f"cannot write {error.filename or 'in its folder'}: {error.strerror}"
    return Searched(root, stop.signal, cause)


def _conclude(search: Search) -> Searched:
    space, study, root = search.space, search.study, search.root
    trials, tried = study.trials(), search.outcomes()
    complete = {str(trial.number) for trial in study.complete()}
    rows = ranking.rank(o for o in tried.values() if o.labels["trial"] in complete)
    write_results(rows, ["trial", *space.keys], root)
    confirmed, winner = {}, None
    if rows:
        best, name = trials[int(rows[0].labels["trial"])], f"{CONFIRMATION_PREFIX}{len(trials)}"
        confirmed = search.confirm(best, root / name)
        winner = _winner(search, best, rows[0], ranking.rank(confirmed.values()), name)
    return Searched(
        root,
        trials=len(trials),
        complete=len(complete),
        untrained=len(trials) - len({outcome.labels["trial"] for outcome in tried.values()}),
        steps=sum(outcome.summary.steps for outcome in tried.values()),
        summaries={folder: outcome.summary for folder, outcome in (tried | confirmed).items()},
        winner=winner,
    )


def _winner(
    search: Search, trial: FrozenTrial, row: ranking.Row, rivals: list[ranking.Row], name: str
) -> Winner:
    space, root, lines = search.space, search.root, trial.user_attrs["overrides"]
    (tuned,) = (row for row in rivals if row.labels["settings"] == "tuned")
    (text,) = cells([tuned])
    figure = f"IQM {text['IQM']}"
    figure += "".join(f" ({kind} {text[kind]})" for kind in (INTERVAL, RANGE) if kind in text)
    figure += f" on {counted(tuned.seeds, 'fresh seed')}"
    (plan,) = space.plan(lines, range(1))
    about = f"The best of {counted(len(search.study.trials()), 'trial')} of rlrun tune: {figure}."
    labels = {key: row.labels[key] for key in space.keys if key in row.labels}
    return Winner(
        trial.number,
        settings={o.key_or_group: o.value() for o in map(parse, lines) if o.key_or_group in labels},
        labels=labels,
        rivals=rivals,
        figure=figure,
        remarks=[*_verdict(rivals), *_edges(space, trial)],
        experiment=root / "experiment" / f"{name}.yaml",
        command=write_experiment(space, plan.resolved, root, name, about),
    )


def _verdict(rows: Sequence[ranking.Row]) -> Iterator[str]:
    if any(row.labels["settings"] == "tuned" and row.iqm is None for row in rows):
        yield "The winner is not confirmed: too many of its fresh seeds failed."
    elif len(rows) == 1:
        yield "There are no other, untuned settings to compare the winner with."
    elif not verdict.rivals(rows):
        yield f"The {rows[0].labels['settings']} settings are the better ones."
    elif min(row.seeds for row in rows) >= TEST_SEEDS:
        yield "The tuned settings cannot be told from the untuned ones: the lead may be chance."
    else:
        yield f"Too few seeds to tell tuned from untuned: use --confirm {TEST_SEEDS} or more."


def _edges(space: Space, winner: FrozenTrial) -> Iterator[str]:
    for axis in space.axes:
        if isinstance(interval := axis.distribution, FloatDistribution | IntDistribution):
            values = (interval.low, winner.params[axis.key], interval.high)
            low, best, high = map(math.log, values) if interval.log else values
            if min(best - low, high - best) < EDGE * (high - low):
                end = "lower" if best - low < high - best else "upper"
                yield f"The best {axis.key} is near the {end} end of its range."
