"""Curves on a common grid of steps: their area, and their mean over seeds with its band."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlrun.records.curves import NO_CURVE, Curve

LAST_SHARE = 0.05  # of a run's steps, over which its last level is taken


class Band(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def training_returns(episodes: np.ndarray) -> Curve:
    """Episodes that end on the same step are averaged."""
    steps, which, counts = np.unique(episodes["step"], return_inverse=True, return_counts=True)
    return Curve(steps, np.bincount(which, episodes["return"]) / counts)


def averages(curve: Curve, ends: np.ndarray) -> np.ndarray:
    """The curve's mean height over each of (0, ends[0]], (ends[0], ends[1]], ...; NaN past its end.

    A point stands for the steps since the point before it, as episodes and logged points do.
    """
    knots = np.union1d(curve.steps, ends)
    knots = knots[(knots > 0) & (knots <= min(ends[-1], curve.steps.max(initial=0)))]
    heights = curve.values[np.searchsorted(curve.steps, knots)]
    widths, spans = np.diff(knots, prepend=0), np.searchsorted(ends, knots)
    totals, covered = (np.bincount(spans, x, len(ends)) for x in (widths * heights, widths))
    return totals / np.where(covered, covered, np.nan)


def held(curve: Curve, until: int) -> Curve:
    """A run that was done early, as when it solved its env, keeps its last level."""
    if not len(curve.steps) or (last := curve.steps[-1]) >= until:
        return curve
    level = averages(curve, np.array([(1 - LAST_SHARE) * last, last]))[-1]
    return Curve(np.append(curve.steps, until), np.append(curve.values, level))


def area(curve: Curve, until: int) -> float:
    """The area under the curve up to that step, divided by the steps: so it is a return."""
    return float(averages(held(curve, until), np.array([until]))[0])


def band(curves: Sequence[Curve], points: int) -> Band:
    """At most `points` of the mean, and one deviation either side, cut at the extreme seeds.

    Each curve counts for as long as it lasts.
    """
    longest = max((c.steps for c in (NO_CURVE, *curves)), key=lambda steps: steps.max(initial=0))
    if len(longest) > points:
        longest = np.unique(np.linspace(0, longest[-1], points + 1)[1:].round()).astype(int)
    if not len(longest):
        return Band(*np.zeros((4, 0)))
    heights = np.array([averages(curve, longest) for curve in curves])
    known = np.isfinite(heights)
    some = known.any(0)
    heights, known = heights[:, some], known[:, some]
    counts = known.sum(0)
    mean = heights.sum(0, where=known) / counts
    deviation = np.sqrt(np.square(heights - mean).sum(0, where=known) / np.maximum(counts - 1, 1))
    return Band(
        longest[some],
        mean,
        np.maximum(mean - deviation, heights.min(0, where=known, initial=np.inf)),
        np.minimum(mean + deviation, heights.max(0, where=known, initial=-np.inf)),
    )
