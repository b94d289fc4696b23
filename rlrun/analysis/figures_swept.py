"""Figures of the final return against swept values: one key at a time, and two as a heat map."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlrun.analysis.canvas import (
    COLUMN_INCHES,
    GREY,
    PAGE_INCHES,
    canvas,
    fitted,
    legend,
    plain_ticks,
    spans_decades,
)
from rlrun.analysis.cells import as_number
from rlrun.analysis.ranking import Row

# A line is many configurations, so it has no colour of the ranking, and a marker of its own.
LINES = tuple(zip(("#1b3a6b", "#c2410c", "#0f766e", "#7e22ce", "#a16207"), "osD^v", strict=True))
EVEN_VALUES = 7
TICKS = 12
WRITTEN_CELLS = 150


def tried(rows: Iterable[Row], key: str) -> list[str]:
    """The key's values, with numbers first and in order, and [8] before [64]."""
    return sorted({row.labels[key] for row in rows if key in row.labels}, key=_natural)


def _natural(text: str) -> tuple[bool, float, int, str]:
    return as_number(text) is None, as_number(text) or 0, len(text), text


def against(rows: Sequence[Row], key: str, short: Mapping[str, str]) -> Figure:
    """A line for each setting of the other keys; if those are many, one through the best."""
    rows = [row for row in rows if key in row.labels]
    lines: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda r: [_natural(t) for k, t in r.labels.items() if k != key]):
        lines[", ".join(f"{short[k]}={t}" for k, t in row.labels.items() if k != key)].append(row)
    figure, (ax,) = canvas(COLUMN_INCHES, 2.2)
    places, numeric = _places(ax, tried(rows, key))
    handles, names = [], []
    if len(lines) > len(LINES):
        lines = {"the best": list(_best(rows, [key]).values())}
        dots = [(places[row.labels[key]], row.iqm) for row in rows if row.iqm is not None]
        handles += ax.plot(*np.transpose(dots), "o", color=GREY, markeredgewidth=0)
        names.append("a configuration")
    for number, (members, style) in enumerate(zip(lines.values(), LINES, strict=False)):
        aside = 0.06 * (number - (len(lines) - 1) / 2) * (len(places) <= EVEN_VALUES)
        points = [(places[row.labels[key]] + aside, row) for row in members]
        handles.append(_line(ax, points, style, numeric))
    ax.set(xlabel=fitted(key, 44), ylabel="Final return (IQM)")
    if list(lines) != [""]:
        legend(figure, handles, names + [name or "others" for name in lines])
    return figure


def _best(rows: Sequence[Row], keys: Sequence[str]) -> dict[tuple[str, ...], Row]:
    """For each combination of those keys' values, its highest row."""
    having = [row for row in rows if all(key in row.labels for key in keys)]
    return {tuple(row.labels[key] for key in keys): row for row in reversed(having)}


def _places(ax: Axes, texts: Sequence[str]) -> tuple[dict[str, float], bool]:
    """Where each value lies on the x axis, and whether they are all numbers."""
    numbers = [value for text in texts if (value := as_number(text)) is not None]
    numeric = len(numbers) == len(texts)
    if numeric and len(texts) > EVEN_VALUES:
        if spans_decades(numbers):
            ax.set_xscale("log")
            plain_ticks(ax.xaxis)
        return dict(zip(texts, numbers, strict=True)), True
    # A few values are evenly spaced, which also suits 0 beside powers of ten, and 0.99 beside 0.9.
    _name_ticks(ax.xaxis, texts, 44)
    ax.set_xlim(-0.4, len(texts) - 0.6)
    return {text: place for place, text in enumerate(texts)}, numeric


def _name_ticks(axis: Axis, texts: Sequence[str], room: float) -> None:
    """`room` is how many letters fit along the axis; the names are slanted if they need more."""
    places = range(0, len(texts), math.ceil(len(texts) / TICKS))
    names = [fitted(texts[place], 18) for place in places]
    axis.set_ticks(places, names)
    if len(names) * (max(map(len, names)) + 1) > room:
        for label in axis.get_ticklabels():
            label.set(rotation=40, horizontalalignment="right", rotation_mode="anchor")


def _line(
    ax: Axes, points: Sequence[tuple[float, Row]], style: tuple[str, str], joined: bool
) -> Line2D:
    shade, marker = style
    points = sorted(points, key=lambda point: point[0])
    seeds = [(x, score) for x, row in points for score in row.scores if math.isfinite(score)]
    ax.plot(*np.reshape(seeds, (-1, 2)).T, ".", color=shade, alpha=0.45, markeredgewidth=0, ms=4.5)
    bars = [
        (x, max(row.interval.low, min(filter(math.isfinite, row.scores))), row.interval.high)
        for x, row in points
        if row.interval
    ]
    ax.vlines(*np.reshape(bars, (-1, 3)).T, color=shade, alpha=0.45, linewidth=1)
    if lost := [x for x, row in points if row.iqm is None and row.failed]:
        foot = ax.get_xaxis_transform()
        ax.plot(lost, [0.03] * len(lost), "x", color=shade, markersize=5, transform=foot)
    heights = [math.nan if row.iqm is None else row.iqm for _, row in points]
    xs = [x for x, _ in points]
    size = 4 if len(points) < 30 else 2
    return ax.plot(xs, heights, marker + "-" * joined, color=shade, markersize=size)[0]


def heat_map(rows: Sequence[Row], across: str, down: str) -> Figure | None:
    """Each cell's best configuration. Nothing, if the values do not form much of a grid."""
    xs, ys, best = tried(rows, across), tried(rows, down), _best(rows, [across, down])
    grid = np.full((len(ys), len(xs)), math.nan)
    if 2 * len(best) < grid.size:
        return None
    small = len(xs) <= 4 and max(map(len, xs + ys)) <= 8
    width = COLUMN_INCHES if small else PAGE_INCHES
    figure, (ax,) = canvas(width, min(max(1.0 + 0.3 * len(ys), 2.1), 4.0))
    cells = {(ys.index(y), xs.index(x)): row for (x, y), row in best.items()}
    for cell, row in cells.items():
        grid[cell] = math.nan if row.iqm is None else row.iqm
    shades = colormaps["viridis"].resampled(48)  # so few that the colour bar stays a vector
    edges = np.arange(len(xs) + 1) - 0.5, np.arange(len(ys) + 1) - 0.5
    mesh = ax.pcolormesh(*edges, grid, cmap=shades, edgecolors="white", linewidth=0.5)
    bar = figure.colorbar(mesh, label="Final return (IQM)", aspect=12, pad=0.02)
    bar.outline.set_visible(False)
    if bar.solids:
        bar.solids.set_edgecolor("face")
    if grid.size <= WRITTEN_CELLS and len(xs) <= 15:
        middle = np.interp(0.6, (0, 1), mesh.get_clim())  # viridis is dark below it
        for (y, x), row in cells.items():
            dark = row.iqm is not None and row.iqm < middle
            text = ("failed" if row.failed else "") if row.iqm is None else _brief(row.iqm)
            weight = "bold" if row.rank == 1 else "normal"
            ax.text(
                x, y, text, c="w" if dark else "k", ha="center", va="center", size=7, weight=weight
            )
    _name_ticks(ax.xaxis, xs, 10.5 * width)
    _name_ticks(ax.yaxis, ys, math.inf)
    ax.set(xlabel=fitted(across, 40), ylabel=fitted(down, 24), frame_on=False)
    ax.tick_params(length=0)
    ax.grid(False)
    return figure


def _brief(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e5 else f"{value:.3g}"
