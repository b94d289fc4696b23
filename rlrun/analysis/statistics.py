"""What a few seeds say about a configuration: the interquartile mean, and its interval.

A seed that failed has the score `-inf`, which is worse than any return.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

LEVEL = 0.95
# A bootstrap interval lies within its sample, and the range of four seeds misses even the median
# one time in eight.
MIN_SEEDS = 5
SOUND_SEEDS = 8  # from which the level also holds where returns form two unequal clusters
RESAMPLES = 2000
_FAILED = -1e150  # stands in for -inf, between which SciPy cannot interpolate


class Interval(NamedTuple):
    low: float  # -inf if failed seeds leave it open
    high: float


def interquartile_mean(values: ArrayLike, axis: int = -1) -> np.ndarray:
    """The mean without the lowest and the highest quarter, rounded down (Agarwal et al., 2021)."""
    ordered = np.sort(np.moveaxis(np.asarray(values, float), axis, -1))
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(-1)


def intervals(samples: Sequence[Sequence[float]]) -> list[Interval | None]:
    """For each sample of scores, the interval of its interquartile mean; None with too few seeds.

    A sample's interval depends on nothing but its values.
    """
    by_size = defaultdict(list)
    for number, sample in enumerate(samples):
        if len(sample) >= MIN_SEEDS:
            by_size[len(sample)].append(number)
    found: dict[int, Interval] = {}
    for numbers in by_size.values():
        ends = _bootstrap(np.sort([samples[number] for number in numbers]))
        found.update(zip(numbers, map(Interval._make, ends.tolist()), strict=True))
    return [found.get(number) for number in range(len(samples))]


def _bootstrap(scores: np.ndarray) -> np.ndarray:
    """[sample, seed] -> [sample, 2], by the expanded percentile method (Hesterberg, 2015).

    Plain percentiles are too narrow for few seeds: they treat the sample's spread as known. So
    they are moved out to where Student's t would be, with the degrees of freedom of a trimmed mean.
    """
    from scipy import stats  # takes half a second

    seeds = scores.shape[-1]
    kept = seeds - 2 * (seeds // 4)
    reach = stats.t.ppf((1 + LEVEL) / 2, kept - 1) * math.sqrt(seeds / (seeds - 1))
    result = stats.bootstrap(
        (np.maximum(scores, _FAILED),),
        interquartile_mean,
        axis=-1,
        method="percentile",
        confidence_level=1 - 2 * stats.norm.sf(reach),
        n_resamples=RESAMPLES,
        batch=250,
        rng=np.random.default_rng(0),
    )
    ends = np.stack(result.confidence_interval, -1)
    return np.where(ends < _FAILED * 1e-50, -np.inf, ends)
