"""A ranking's figures as the cells of a table."""

import math
from collections.abc import Sequence
from contextlib import suppress

from rlrun.analysis.ranking import Row
from rlrun.analysis.statistics import LEVEL, Interval
from rlrun.wording import number

INTERVAL, RANGE = f"{LEVEL:.0%} interval", "range"


def cells(rows: Sequence[Row]) -> list[dict[str, str]]:
    """Each row's text by heading. A row with too few seeds for an interval shows its range instead,
    under a heading of its own. Small returns get more decimals."""
    largest = max((abs(row.mean) for row in rows if row.mean), default=10)
    decimals = min(max(2 - math.floor(math.log10(largest)), 1), 6)

    def ends(span: Interval | None) -> str:
        return " to ".join(number(end, decimals) for end in span) if span else "-"

    has_intervals = any(row.interval for row in rows)
    has_ranges = any(row.range and not row.interval for row in rows)
    return [
        {"IQM": number(row.iqm, decimals)}
        | ({INTERVAL: ends(row.interval)} if has_intervals else {})
        | ({RANGE: ends(row.range)} if has_ranges else {})
        | {
            "mean": number(row.mean, decimals),
            "std": number(row.std, decimals),
            "AUC": number(row.auc, decimals),
            "seeds": str(row.seeds),
            "failed": _failures(row),
            "solved at": "-" if row.steps_to_solve is None else f"{row.steps_to_solve:,.0f}",
        }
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
