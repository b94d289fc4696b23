"""What a search prints: each batch of trials, and its winner."""

import math
import shlex
from collections.abc import Sequence

from optuna.trial import FrozenTrial
from rich.table import Column, Table

from rlrun.analysis import ranking
from rlrun.analysis.cells import cells
from rlrun.terminal.console import say, show, warn
from rlrun.terminal.summaries import say_errors, say_rows
from rlrun.tune.conclusion import Searched
from rlrun.wording import number, short_keys


def show_search(searched: Searched) -> None:
    root, winner = searched.folder, searched.winner
    if searched.halted:
        say_rows({"go on": shlex.join(["rlrun", "resume", root.as_posix()])})
        warn(f"the search stopped: {searched.halted}")
        return
    complete, stopped = searched.complete, searched.trials - searched.complete
    facts = {
        "trials": f"{complete:,} trained to the end, {stopped:,} stopped or without a score",
        "steps": f"{searched.steps:,} in the trials",
        "results": str(root / ranking.RESULTS_FILE),
    }
    if winner:
        _show_confirmation(winner.rivals)
        for remark in winner.remarks:
            say(remark)
        settings = " ".join(f"{key}={text}" for key, text in winner.labels.items())
        facts = {"winner": f"trial {winner.trial}: {settings}", "confirmed": winner.figure} | facts
        facts["experiment"], facts["train it"] = str(winner.experiment), winner.command
        facts["report"] = shlex.join(["rlrun", "report", root.as_posix()])
    say_rows(facts)
    say_errors(searched.summaries.items())
    if not winner:
        warn("there is no winner: no trial reached the end with a score.")


def show_batch(trials: Sequence[FrozenTrial], keys: Sequence[str]) -> None:
    stages = sorted({stage for trial in trials for stage in trial.intermediate_values})
    headings = [*short_keys(keys).values(), *(f"IQM at {at}%" for at in stages)]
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
