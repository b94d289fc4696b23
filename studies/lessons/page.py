"""The tables and pictures of docs/lessons.md."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from studies.lessons.intervals import mean_interval
from studies.lessons.lab import Run

IMAGES = Path(__file__).resolve().parents[2] / "docs" / "images"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


@contextmanager
def picture(name: str, panels: int, same_scale: bool = False) -> Iterator[list[Axes]]:
    """Panels side by side, saved as docs/images/lessons-NAME.png."""
    figure = Figure(figsize=(min(10, 5 * panels), 3.2), layout="constrained")
    axes = list(figure.subplots(1, panels, sharey=same_scale, squeeze=False)[0])
    yield axes
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.title.set_size(10)
        if panel.get_legend_handles_labels()[0]:
            panel.legend(frameon=False, fontsize=9)
    IMAGES.mkdir(exist_ok=True)
    figure.savefig(IMAGES / f"lessons-{name}.png", dpi=85)


def band(panel: Axes, x: ArrayLike, by_seed: ArrayLike, color: str, label: str | None) -> None:
    """The mean over seeds, [seed, x], with t standard errors either side."""
    middle, low, high = mean_interval(by_seed)
    panel.plot(x, middle, color=color, label=label)
    panel.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)


def trailing_mean(values: np.ndarray, window: int) -> np.ndarray:
    return sliding_window_view(values, window).mean(-1)


def learning_curves(
    panel: Axes,
    runs: Sequence[Run],
    x: Literal["episode", "step"],
    window: int,
    color: str = "C0",
    label: str | None = None,
) -> None:
    """A line for each run: its mean training return over the last `window` episodes."""
    for run in runs:
        smooth = trailing_mean(run.returns, window)
        ends = run.curves.episodes[x][window - 1 :]
        (line,) = panel.plot(ends, smooth, color=color, linewidth=0.7, alpha=0.7)
    line.set_label(label)
    panel.set_xlabel(x)
    panel.xaxis.set_major_formatter(EngFormatter(sep="") if x == "step" else "{x:.0f}")
    if panel.get_subplotspec().is_first_col():
        panel.set_ylabel(f"return, mean of {window} episodes")
