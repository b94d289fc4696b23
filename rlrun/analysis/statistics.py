"""What a few seeds say: the interquartile mean, its interval, and whether one sample leads another.

A seed that failed has the score `-inf`, which is worse than any return. docs/statistics.md has the
simulations behind each constant. SciPy is imported only once it is due, as that is slow.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

LEVEL = 0.95
TAIL = (1 - LEVEL) / 2
# If just over a quarter of all seeds do badly, they pull the IQM down. A sample has none of them
# 0.75^n of the time, and no interval that is made from it can know: 10% at 8 seeds, 5.6% at 10.
INTERVAL_SEEDS = 10
INTERVAL_EPISODES = 100  # a mean also feels outcomes that are much rarer than that
TEST_SEEDS = 5
WELCH_TAIL = 0.015  # below `TAIL`, as Welch's test errs more often than it says on few seeds
KRUSKAL_LEVEL = 0.04  # also an approximation, and so under 5%
PERMUTATIONS = 999
ROUNDING = 1e-9  # returns that differ by a smaller share of their size are equal


class Interval(NamedTuple):
    low: float  # -inf if failed seeds leave it open
    high: float


def interquartile_mean(values: ArrayLike, axis: int = -1) -> np.ndarray:
    """The mean without the lowest and the highest quarter, rounded down (Agarwal et al., 2021)."""
    ordered = np.sort(np.moveaxis(np.asarray(values, float), axis, -1))
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(-1)


def iqm_interval(scores: Sequence[float]) -> Interval | None:
    """The IQM is the mean of the quantiles from 25% to 75%. Each end of its interval is the mean of
    those quantiles' own confidence limits, which are order statistics and assume no shape."""
    if len(scores) < INTERVAL_SEEDS:
        return None
    ordered, weights = np.sort(scores), _lower_limit_weights(len(scores))
    used = weights > 0
    ends = (ordered[used], ordered[::-1][used])
    # Rounding must not take a mean of equal scores away from them.
    return Interval(*(float(np.clip(x @ weights[used], x.min(), x.max())) for x in ends))


@cache
def _lower_limit_weights(count: int) -> np.ndarray:
    """The k-th lowest score is the lower limit of the quantiles from Beta(k, n + 1 - k)'s upper
    tail to the next score's. The lowest also stands in for quantiles that have no limit."""
    from scipy.special import betaincinv

    ranks = np.arange(2, count + 1)
    starts = betaincinv(ranks, count + 1 - ranks, 1 - TAIL)
    return 2 * np.diff(starts.clip(0.25, 0.75), prepend=0.25, append=0.75)


def mean_interval(returns: np.ndarray) -> Interval | None:
    """Of the mean over episodes. Equal returns give none: they hide how far off a rare one is.

    Each end allows for one more episode at that extreme. The mean then gets the beta distribution,
    between the extremes, that has the moments of a Bayesian bootstrap. For returns of 0 and 1 this
    is Clopper and Pearson's exact interval, and for many episodes it tends to Student's.
    """
    lowest, spread = returns.min(), np.ptp(returns)
    if len(returns) < INTERVAL_EPISODES or spread <= ROUNDING * abs(lowest):
        return None
    from scipy.special import betaincinv

    ends = []
    for extreme, share in ((0, TAIL), (1, 1 - TAIL)):
        scaled = np.append((returns - lowest) / spread, extreme)
        mean, variance = scaled.mean(), scaled.var() / (len(scaled) + 1)
        size = mean * (1 - mean) / variance - 1
        ends.append(float(lowest + spread * betaincinv(mean * size, (1 - mean) * size, share)))
    return Interval(*ends)


def leads(leader: Sequence[float], others: Sequence[Sequence[float]]) -> list[bool]:
    """For each other sample, whether the scores of the one that was picked as the best are higher
    by more than chance. With too few seeds on either side, they are not.

    Either sample of a pair could have led, so each test gets only one tail of the 5%. No more is
    needed to call the leader ahead of *all* the others: a further sample is a further chance to
    lead by luck, but also a further test to pass. The best of many does beat *some* others by luck,
    so such leads count only if the samples are shown not to be all alike (Fisher's protection).
    """
    by_size = defaultdict(list)
    for number, other in enumerate(others):
        if min(len(leader), len(other)) >= TEST_SEEDS:
            by_size[len(other)].append(number)
    found = np.zeros(len(others), bool)
    for numbers in by_size.values():
        pairs = np.array([[*sorted(leader), *sorted(others[number])] for number in numbers], float)
        found[numbers] = _differ(pairs, len(leader))
    if found.any() and not found.all():
        tested = [others[number] for numbers in by_size.values() for number in numbers]
        found &= len(tested) == 1 or _are_unlike([leader, *tested])
    return [bool(each) for each in found]


def _are_unlike(samples: Sequence[Sequence[float]]) -> bool:
    from scipy import stats

    return bool(stats.kruskal(*samples).pvalue <= KRUSKAL_LEVEL)


def _differ(pairs: np.ndarray, seeds: int) -> np.ndarray:
    """[pair, seed], with the leader's `seeds` first -> [pair]. Two one-sided tests must agree.

    Welch's allows for unequal spreads, but trusts those of the samples, which clusters and ceilings
    hide. The permutation test is exact on any shape that both samples share.
    """
    from scipy import stats

    ours, theirs = np.split(_scaled(pairs), [seeds], axis=-1)
    moments = [m for x in (ours, theirs) for m in (x.mean(-1), x.std(-1, ddof=1), x.shape[-1])]
    with np.errstate(all="ignore"):  # equal scores have no spread
        welch = stats.ttest_ind_from_stats(*moments, equal_var=False, alternative="greater")
    # Where more seeds failed than the IQM trims, the spread is only that of their stand-in.
    mostly_failed = np.isinf(interquartile_mean(pairs[:, seeds:]))
    found: np.ndarray = (welch.pvalue <= WELCH_TAIL) | mostly_failed
    if found.any():
        shuffled = stats.permutation_test(
            (ours[found], theirs[found]),
            lambda first, second, axis: first.mean(axis) - second.mean(axis),
            axis=-1,
            alternative="greater",
            n_resamples=PERMUTATIONS,
            batch=250,
            rng=np.random.default_rng(0),
        )
        found[found] = shuffled.pvalue <= TAIL
    return found


def _scaled(pairs: np.ndarray) -> np.ndarray:
    """Each pair's returns from 0 to 1, with its failed seeds just below."""
    finished = np.isfinite(pairs)
    lowest = pairs.min(-1, where=finished, initial=np.inf, keepdims=True)
    spread = pairs.max(-1, keepdims=True) - lowest
    spread = np.where(spread > ROUNDING * abs(lowest), spread, np.inf)
    with np.errstate(invalid="ignore"):
        return np.where(finished, (pairs - lowest) / spread, -0.01)
