"""What a ranking does and does not show, in words, and its figures as table cells."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rlrun.analysis.ranking import Row
from rlrun.analysis.statistics import LEVEL, MIN_SEEDS, SOUND_SEEDS
from rlrun.wording import number

HEADINGS = ("IQM", f"{LEVEL:.0%} interval", "mean", "std", "AUC", "seeds", "failed", "solved at")
NAMED_RIVALS = 8
# Settings that cannot go above 1.
FRACTIONS = ("algo.gamma", "algo.gae_lambda", "algo.tau")


def rivals(rows: Sequence[Row]) -> list[Row]:
    """Those of one env's ranked rows that the leader cannot be told from.

    Asking for intervals that do not overlap is stricter than a test at their level. That margin
    pays for picking the leader after the fact.
    """
    leader, *others = rows
    return [
        row
        for row in others
        if row.iqm is not None
        and not (leader.interval and row.interval and row.interval.high < leader.interval.low)
    ]


def edges(rows: Sequence[Row]) -> dict[str, str]:
    """The keys whose best value is the `lowest` or `highest` tried, and could go further."""
    found = {}
    for key, text in rows[0].labels.items():
        best = as_number(text)
        tried = {value for row in rows if (value := as_number(row.labels.get(key))) is not None}
        if best is None or len(tried) < 2:
            continue
        if best == min(tried) and text not in ("0", "0.0", "1"):  # no weight or count is lower
            found[key] = "lowest"
        elif best == max(tried) and not (key in FRACTIONS and best == 1):
            found[key] = "highest"
    return found


def remarks(rows: Sequence[Row]) -> Iterator[str]:
    """Sentences about one env's ranked rows."""
    leader = rows[0]
    if waiting := sum(len(row.outcomes) - row.seeds for row in rows):
        yield f"Unfinished runs are not counted: {waiting:,} of them."
    if leader.iqm is None:
        if any(row.failed for row in rows):
            yield "There is no winner: too many seeds failed."
        return
    if len(rows) > 1:
        yield from _comparison(rows)
    elif not leader.interval:
        yield f"Too few seeds for an interval: it takes {MIN_SEEDS}, as with 'seed=range(5)'."
    if any(row.interval and row.seeds < SOUND_SEEDS for row in rows):
        yield f"With under {SOUND_SEEDS} seeds, an interval may hold less often than {LEVEL:.0%}."
    for key, side in edges(rows).items():
        further = "lower" if side == "lowest" else "higher"
        yield (
            f"The best {key}, {leader.labels[key]}, is at the edge of the grid:"
            f" the {side} tried. Try {further} values."
        )


def _comparison(rows: Sequence[Row]) -> Iterator[str]:
    leader, close = rows[0], rivals(rows)
    if not close:
        yield (
            "The leader is ahead of all the others"
            + (
                ": its interval lies above theirs."
                if rows[1].iqm is not None
                else ", which have too many failed or unfinished seeds for an IQM."
            )
        )
    elif not leader.interval:
        yield (
            f"Too few seeds to tell the leader from the others: it has {leader.seeds}."
            f" Use at least {MIN_SEEDS}, as with 'seed=range({MIN_SEEDS})'."
        )
    else:
        if overlapping := [row for row in close if row.interval]:
            yield f"The leader cannot be told from {_ranks(overlapping)}: the intervals overlap."
        if few := [row for row in close if not row.interval]:
            yield f"Too few seeds to tell the leader from {_ranks(few)}: use at least {MIN_SEEDS}."


def _ranks(rows: Sequence[Row]) -> str:
    names = [str(row.rank) for row in rows[:NAMED_RIVALS]]
    if len(rows) > NAMED_RIVALS:
        names.append(f"{len(rows) - NAMED_RIVALS:,} more")
    *most, last = names
    return f"ranks {', '.join(most)} and {last}" if most else f"rank {last}"


def cells(rows: Sequence[Row]) -> list[list[str]]:
    """Each row's text under `HEADINGS`. Small returns get more decimals."""
    largest = max((abs(row.mean) for row in rows if row.mean), default=10)
    decimals = min(max(2 - math.floor(math.log10(largest)), 1), 6)
    return [
        [
            number(row.iqm, decimals),
            " to ".join(number(end, decimals) for end in row.interval) if row.interval else "-",
            *(number(value, decimals) for value in (row.mean, row.std, row.auc)),
            str(row.seeds),
            _failures(row),
            "-" if row.steps_to_solve is None else f"{row.steps_to_solve:,.0f}",
        ]
        for row in rows
    ]


def _failures(row: Row) -> str:
    if not row.diverged:
        return str(row.failed)
    if row.diverged == row.failed:
        return f"{row.diverged} diverged"
    return f"{row.failed} ({row.diverged} diverged)"


def as_number(text: str | None) -> float | None:
    with suppress(ValueError):
        if text is not None and math.isfinite(value := float(text)):
            return value
    return None
