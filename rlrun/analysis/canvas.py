"""The look that all figures share, and their SVG. Sizes are those of a paper's page."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

PAGE_INCHES, COLUMN_INCHES = 7.0, 3.4
LETTERS_PER_INCH = 15.5
# They differ for the colour-blind too: six of Okabe and Ito's, three of Tol's, and a grey.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#332288", "#882255", "#999933", "#555555"),
)
GREY = "#b4b8bf"
LOG_RATIO = 30  # values that span more get a logarithmic axis

STYLE: Any = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ebee",
    "grid.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 3,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.4,
    "legend.handlelength": 1.6,
    "svg.fonttype": "none",  # text can be searched and edited
    "text.parse_math": False,  # a user's dollar signs are not TeX
}


@contextmanager
def styled() -> Iterator[None]:
    """The same figures whatever the user's matplotlibrc says."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text
        yield


def canvas(width: float, height: float, panels: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), dpi=72, layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def legend(figure: Figure, handles: Sequence[Line2D], names: Sequence[str]) -> None:
    """Below the panels, in as many columns as fit. The figure grows to hold it."""
    room = int(LETTERS_PER_INCH * figure.get_figwidth())
    names = [fitted(name, room - 8) for name in names]
    rows = math.ceil(len(names) / max(room // (max(map(len, names)) + 7), 1))
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.16 * rows)
    columns = math.ceil(len(names) / rows)
    box = figure.legend(handles, [""] * len(names), loc="outside lower center", ncols=columns)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)  # afterwards, as a legend may skip a name that starts with _


def colour(rank: int) -> str:
    return COLOURS[rank - 1] if rank <= len(COLOURS) else GREY


def fitted(text: str, length: int) -> str:
    """Cut in the middle, as names mostly differ at an end. XML cannot hold control characters."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def spans_decades(values: Sequence[float] | np.ndarray) -> bool:
    return bool(len(values) and min(values) > 0 and max(values) > LOG_RATIO * min(values))


def plain_ticks(axis: Axis) -> None:
    """For a logarithmic axis, whose own labels are TeX."""
    axis.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "\N{MINUS SIGN}"))
    axis.set_minor_locator(NullLocator())


def to_svg(figure: Figure, name: str, creator: str) -> str:
    """The same bytes each time. The name keeps its ids apart from those of others on a page."""
    # Laid out once here, as saving would draw the whole figure twice to do it.
    FigureCanvasSVG(figure)
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": name}):
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": creator})
    return text.getvalue()
