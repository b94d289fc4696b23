"""A sweep's standings: the ranked table, results.csv, and TensorBoard's means over seeds."""

from collections.abc import Collection, Sequence
from pathlib import Path

from rich.table import Column, Table

from rlrun.analysis import ranking, verdict
from rlrun.analysis.bands import training_returns
from rlrun.analysis.cells import cells
from rlrun.cli.terminal import console, say, show
from rlrun.config import naming
from rlrun.errors import Refusal
from rlrun.records.curves import Curve, read_episodes
from rlrun.records.events import write_band
from rlrun.records.files import replacing
from rlrun.records.summary import Summary
from rlrun.records.sweep import SweepIndex
from rlrun.wording import short_keys

TABLE_ROWS = 20  # for each env; results.csv has them all
MEANS_FOLDER = "_mean"  # no job's name starts so, and TensorBoard puts its chart first
BAND_POINTS = 100


def publish(index: SweepIndex, summaries: Sequence[Summary], root: Path) -> str:
    """Returns where the results are, or why they are not there."""
    rows = ranking.rank(
        ranking.Outcome(job.env, job.labels, job.command, summary, returns_of(root / job.folder))
        for job, summary in zip(index.jobs, summaries, strict=True)
    )
    for env, group in ranking.by_env(rows).items():
        show_ranking(env, group, index.keys)
    try:
        with replacing(root / ranking.RESULTS_FILE) as draft:
            ranking.write_csv(rows, index.keys, draft)
    except OSError as cause:
        return f"not written: {cause.strerror}"
    try:
        _write_means(index, rows, root / MEANS_FOLDER)
    except OSError as cause:
        say(f"TensorBoard's means over seeds were not written: {cause.strerror}.")
    return str(root / ranking.RESULTS_FILE)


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


def returns_of(folder: Path) -> dict[str, Curve]:
    try:
        return {ranking.RETURNS: training_returns(read_episodes(folder))}
    except Refusal:  # the job never started
        return {}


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
