"""A sweep's ranked table, and what can be said of its leader."""

from collections.abc import Collection, Sequence

from rich.table import Column, Table

from rlrun.analysis import ranking, verdict
from rlrun.analysis.cells import cells
from rlrun.terminal.console import console, say, show
from rlrun.wording import short_keys

TABLE_ROWS = 20  # for each env; results.csv has them all


def show_ranking(env: str, rows: Sequence[ranking.Row], keys: Sequence[str]) -> None:
    shown = rows[:TABLE_ROWS]
    table = _table(shown, keys)
    natural = console.measure(table, options=console.options.update_width(10_000)).maximum
    if console.is_terminal and natural > console.width:
        table = _table(shown, keys, without=("mean", "std"))
    say(f"\n{env}: final {rows[0].scored_on} return, by interquartile mean (IQM) over seeds")
    show(table)
    if len(rows) > TABLE_ROWS:
        say(f" and {len(rows) - TABLE_ROWS:,} more in {ranking.RESULTS_FILE}")
    say()
    for row in shown:
        if row.diagnoses:
            say(f"Rank {row.rank}: {row.diagnoses}")
    for remark in verdict.remarks(rows, keys):
        say(remark)
    if rows[0].iqm is not None:
        say(f"Repeat the best: {rows[0].command}")


def _table(
    rows: Sequence[ranking.Row], keys: Sequence[str], without: Collection[str] = ()
) -> Table:
    names, texts = short_keys(keys), cells(rows)
    headings = [heading for heading in texts[0] if heading not in without]
    table = Table(
        Column("rank", justify="right"),
        *(Column(names[key], overflow="fold") for key in keys),
        *(Column(name, justify="right", overflow="fold") for name in headings),
        box=None,
        padding=(0, 0, 0, 1),
    )
    for row, text in zip(rows, texts, strict=True):
        figures = (text[heading] for heading in headings)
        table.add_row(str(row.rank), *(row.labels.get(key, "-") for key in keys), *figures)
    return table
