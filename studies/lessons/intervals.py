"""Figures over seeds, written as table cells. A count and a median get an exact 95% interval."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


def mean_interval(values: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean over the first axis, and t standard errors either side. That is Student's interval,
    whose level holds for normal values only, so the page claims none."""
    values = np.asarray(values, float)
    middle = values.mean(0)
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return middle, middle - margin, middle + margin


def mean(values: ArrayLike, decimals: int = 0) -> str:
    return _cell(*(f"{x:,.{decimals}f}" for x in mean_interval(values)))


def median(values: ArrayLike, limit: int) -> str:
    """With the interval from order statistics, which allows for values known only to be past
    the limit. Give those as infinity."""
    values = np.minimum(values, 10 * limit)
    low, high = stats.quantile_test(values).confidence_interval()
    return _cell(
        *(f">{limit:,}" if x > limit else f"{x:,.0f}" for x in (np.median(values), low, high))
    )


def share(flags: ArrayLike) -> str:
    """With the exact binomial (Clopper-Pearson) interval."""
    count, total = np.count_nonzero(flags), np.size(flags)
    low, high = stats.binomtest(count, total).proportion_ci()
    return _cell(f"{count}/{total}", f"{low:.0%}", f"{high:.0%}")


def _cell(middle: str, low: str, high: str) -> str:
    return f"{middle} ({low} to {high})"
