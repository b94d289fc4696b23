"""A search from its announcement to its verdict, and all that it prints."""

import math
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from optuna.distributions import FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial
from rich.table import Column, Table

from rlrun.analysis import ranking, verdict
from rlrun.analysis.cells import INTERVAL, RANGE, cells
from rlrun.analysis.statistics import TEST_SEEDS
from rlrun.cli import summaries as closing
from rlrun.cli.terminal import say, show
from rlrun.config import naming
from rlrun.launch.workers import Stop
from rlrun.records.files import replacing
from rlrun.records.sweep import CONFIRMATION_PREFIX
from rlrun.tune.experiment import write_experiment
from rlrun.tune.search import Halted, Search
from rlrun.tune.space import Space
from rlrun.tune.study import Study
from rlrun.wording import counted, number

EDGE = 0.05  # of an interval's length


def conduct(space: Space, study: Study, root: Path) -> int:
    """Returns the exit status."""
    stop, request = Stop.on_signals(), study.request
    search = Search(space, study, root, stop)
    grid = space.grid(request.trials)
    trials = f"all {len(grid):,} combinations" if grid else counted(request.trials, "trial")
    say(f"Searching {trials}, each on {counted(request.seeds, 'seed')}, in {root}")
    try:
        study.save()  # with what a resume has changed
        for batch in search.batches():
            _show_batch(batch, space)
        return _conclude(search)
    except Halted as halted:
        cause = str(halted)
    except OSError as error:
        cause = f"cannot write {error.filename or 'in its folder'}: {error.strerror}"
    closing.say_rows({"go on": shlex.join(["rlrun", "resume", root.as_posix()])})
    print(f"rlrun: the search stopped: {cause}", file=sys.stderr)
    return 128 + stop.signal if stop.signal else 1


def _conclude(search: Search) -> int:
    space, study, root = search.space, search.study, search.root
    trials = study.trials()
    tried = search.outcomes()
    complete = {str(trial.number) for trial in study.complete()}
    rows = ranking.rank(o for o in tried.values() if o.labels["trial"] in complete)
    with replacing(root / ranking.RESULTS_FILE) as draft:
        ranking.write_csv(rows, ["trial", *space.keys], draft)
    stopped = len(trials) - len(complete)
    facts = {
        "trials": f"{len(complete):,} trained to the end, {stopped:,} stopped or without a score",
        "steps": f"{sum(outcome.summary.steps for outcome in tried.values()):,} in the trials",
        "results": str(root / ranking.RESULTS_FILE),
    }
    if not rows:
        closing.say_rows(facts)
        closing.say_errors((folder, outcome.summary) for folder, outcome in tried.items())
        print("rlrun: there is no winner: no trial reached the end with a score.", file=sys.stderr)
        return 1

    winner, name = trials[int(rows[0].labels["trial"])], f"{CONFIRMATION_PREFIX}{len(trials)}"
    confirmed = search.confirm(winner, root / name)
    rivals = ranking.rank(confirmed.values())
    _show_confirmation(rivals)
    for remark in (*_verdict(rivals), *_edges(space, winner)):
        say(remark)
    (tuned,) = (row for row in rivals if row.labels["settings"] == "tuned")
    (text,) = cells([tuned])
    figure = f"IQM {text['IQM']}"
    figure += "".join(f" ({kind} {text[kind]})" for kind in (INTERVAL, RANGE) if kind in text)
    figure += f" on {counted(tuned.seeds, 'fresh seed')}"
    (plan,) = space.plan(winner.user_attrs["overrides"], range(1))
    about = f"The best of {counted(len(trials), 'trial')} of rlrun tune: {figure}."
    command = write_experiment(space, plan.resolved, root, name, about)
    settings = " ".join(
        f"{key}={rows[0].labels[key]}" for key in space.keys if key in rows[0].labels
    )
    closing.say_rows(
        {"winner": f"trial {winner.number}: {settings}", "confirmed": figure}
        | facts
        | {
            "experiment": str(root / "experiment" / f"{name}.yaml"),
            "train it": command,
            "report": shlex.join(["rlrun", "report", root.as_posix()]),
        }
    )
    summaries = {folder: outcome.summary for folder, outcome in (tried | confirmed).items()}
    closing.say_errors(summaries.items())
    untrained = len({outcome.labels["trial"] for outcome in tried.values()}) < len(trials)
    return int(untrained or any(summary.error for summary in summaries.values()))


def _show_batch(trials: Sequence[FrozenTrial], space: Space) -> None:
    stages = sorted({stage for trial in trials for stage in trial.intermediate_values})
    headings = [*naming.short_keys(space.keys).values(), *(f"IQM at {at}%" for at in stages)]
    table = _table(["trial", *headings])
    for trial in trials:
        scores = [trial.intermediate_values.get(stage) for stage in stages]
        table.add_row(
            str(trial.number),
            *(line.partition("=")[2] for line in trial.user_attrs["overrides"]),
            *map(_score, scores),
        )
    show(table)
    say()


def _score(value: float | None) -> str:
    if value == -math.inf:
        return "failed"
    return number(value, 3 if value and abs(value) < 10 else 1)


def _show_confirmation(rows: Sequence[ranking.Row]) -> None:
    texts = cells(rows)
    table = _table(["settings", *texts[0]])
    for row, text in zip(rows, texts, strict=True):
        table.add_row(row.labels["settings"], *text.values())
    say(f"\n{rows[0].env}: final {rows[0].scored_on} return on seeds that the search has not seen")
    show(table)
    say()


def _table(headings: Sequence[str]) -> Table:
    columns = (Column(heading, justify="right", overflow="fold") for heading in headings)
    return Table(*columns, box=None, padding=(0, 0, 0, 1))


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
