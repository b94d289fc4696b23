"""Figures of one env's ranked configurations: their curves, and the ranking itself.

Whatever belongs to a configuration has an id that starts `rank3-`, by which the page finds it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlrun.analysis.bands import Band
from rlrun.analysis.canvas import (
    COLOURS,
    GREY,
    LOG_RATIO,
    PAGE_INCHES,
    canvas,
    colour,
    fitted,
    legend,
    plain_ticks,
    spans_decades,
)
from rlrun.analysis.ranking import RETURNS, Row

POINTS, GREY_POINTS = 60, 30
RANKED_ROWS = 12


class Panel(NamedTuple):
    tag: str
    label: str


LEARNING = (Panel(RETURNS, "Training return"), Panel("return/eval", "Evaluation return"))
DELTAS = (Panel("td_delta/mean", "Mean TD delta"), Panel("td_delta/abs", "Mean |TD delta|"))
NORMS = (
    Panel("grad_norm/actor", "Actor's gradient norm"),
    Panel("grad_norm/critic", "Critic's gradient norm"),
)
TAGS = frozenset(panel.tag for panel in LEARNING + DELTAS + NORMS) - {RETURNS}  # in episodes.csv


def curves(rows: Sequence[Row], names: Mapping[int, str], panels: Sequence[Panel]) -> Figure | None:
    """The best configurations in colour, with bands; any others as thin grey lines behind them."""
    found = {panel: bands for panel in panels if (bands := _bands(rows, panel.tag))}
    if not found:
        return None
    ranks = sorted({rank for bands in found.values() for rank in bands})
    entries = {colour(rank): names[rank] for rank in ranks if rank <= len(COLOURS)}
    if others := len(ranks) - len(entries):
        entries[GREY] = f"{others:,} ranked lower"
    figure, axes = canvas(PAGE_INCHES, 2.35, len(found))
    for ax, (panel, bands) in zip(axes, found.items(), strict=True):
        _draw(ax, panel, bands)
    legend(figure, [Line2D([], [], color=c, lw=2) for c in entries], list(entries.values()))
    return figure


def _bands(rows: Sequence[Row], tag: str) -> dict[int, Band]:
    bands = {r.rank: r.band(tag, POINTS if r.rank <= len(COLOURS) else GREY_POINTS) for r in rows}
    return {rank: band for rank, band in bands.items() if len(band.steps)}


def _draw(ax: Axes, panel: Panel, bands: Mapping[int, Band]) -> None:
    opacity = 0.18 if len(bands) <= 4 else 0.09
    for rank, (steps, mean, low, high) in reversed([*bands.items()]):  # the best on top
        name, shade = f"rank{rank}-{panel.tag.replace('/', '-')}", colour(rank)
        width = 0.5 if shade == GREY else 1.0 if rank > 3 else 1.5
        marker = "o" if len(steps) <= (1 if shade == GREY else 12) else ""
        ax.add_line(Line2D(steps, mean, lw=width, color=shade, marker=marker, gid=name))
        if shade != GREY and (high > low).any():
            # The band of a single point is nothing but its outline.
            outline = 0 if len(steps) > 1 else 5
            ax.fill_between(
                steps, low, high, color=shade, alpha=opacity, lw=outline, gid=f"{name}-band"
            )
    if not panel.tag.startswith("return/"):
        _scale(ax, [band.mean for band in bands.values()])
    ax.autoscale_view()
    ax.set(xlabel="Env steps", ylabel=panel.label)
    ax.set_xlim(0, 1.03 * max(band.steps[-1] for band in bands.values()))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def _scale(ax: Axes, lines: Sequence[np.ndarray]) -> None:
    """So that one run that explodes or dies does not flatten the others."""
    values = np.concatenate(lines)
    typical = float(np.median(np.abs(values)))
    if values.min() >= 0 and spans_decades(values[values > 0]):
        ax.set_yscale("log")
        lowest = max(values[values > 0].min(), typical * 1e-6)
        ax.set_ylim(lowest / 2, values.max() * 2)
    elif typical and np.abs(values).max() > LOG_RATIO**2 * typical:
        ax.set_yscale("symlog", linthresh=10 ** math.ceil(math.log10(typical) + 1), linscale=2)
        ax.yaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
    else:
        return
    plain_ticks(ax.yaxis)


def ranking(rows: Sequence[Row], names: Mapping[int, str]) -> Figure | None:
    """Each seed's final return, with the IQM, and its interval or else the seeds' range."""
    returns = [score for row in rows for score in row.scores if math.isfinite(score)]
    if not returns:
        return None
    rows = [row for row in rows if row.seeds][:RANKED_ROWS]
    figure, (ax,) = canvas(PAGE_INCHES, 0.6 + 0.22 * len(rows))
    margin = 0.04 * (max(returns) - min(returns) or abs(returns[0]) or 1)
    left = min(returns) - margin
    for place, row in enumerate(rows):
        shade, name = colour(row.rank), f"rank{row.rank}"
        if span := row.interval or row.range:
            kind, width, opacity = ("interval", 7, 0.25) if row.interval else ("range", 0.7, 0.6)
            ends = (max(span.low, left), span.high)
            bar = Line2D(ends, (place, place), lw=width, color=shade, alpha=opacity)
            bar.set(solid_capstyle="butt", gid=f"{name}-{kind}")
            ax.add_line(bar)
        scores = [score for score in row.scores if math.isfinite(score)]
        heights = place + 0.15 * np.sin(2.4 * np.arange(len(scores)))  # equal returns stay apart
        ax.plot(scores, heights, "o", color=shade, markeredgewidth=0, gid=f"{name}-seeds")
        if row.iqm is not None:
            ax.plot(row.iqm, place, "|", color="black", markersize=10, mew=1.4, gid=f"{name}-iqm")
        if row.failed:
            where = ax.get_yaxis_transform()
            ax.text(1.01, place, f"{row.failed} failed", transform=where, va="center", size=7)
    ax.set_yticks(range(len(rows)), [fitted(names[row.rank], 56) for row in rows])
    ax.set(xlabel=f"Final {rows[0].scored_on} return", xlim=(left, max(returns) + margin))
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")
    return figure
