"""Returns of known distributions, and how often the intervals and the verdict are right on them."""

from collections.abc import Callable, Sequence

import numpy as np

from rlrun.analysis.statistics import interquartile_mean, iqm_interval, leads, mean_interval

Shape = Callable[[np.random.Generator, int | tuple[int, ...]], np.ndarray]
POPULATION = 400_000


def clusters(upper_share: float, gap: float = 20, noise: float = 1) -> Shape:
    return lambda rng, size: noise * rng.normal(size=size) + gap * (rng.random(size) < upper_share)


def failing(share: float) -> Shape:
    return lambda rng, size: np.where(rng.random(size) < share, -np.inf, rng.normal(size=size))


FINITE: dict[str, Shape] = {
    "normal": lambda rng, size: rng.normal(size=size),
    "log-normal": lambda rng, size: rng.lognormal(size=size),
    "heavy tails (t, 3 degrees)": lambda rng, size: rng.standard_t(3, size),
    "half at a ceiling": lambda rng, size: np.minimum(rng.normal(size=size), 0),
    "70% at a ceiling": lambda rng, size: np.minimum(rng.normal(size=size), -0.524),
    "two clusters, 50:50": clusters(0.5),
    "two clusters, 70:30": clusters(0.7),
    "far clusters, 74:26": clusters(0.74, gap=1000),
    "two clusters, 80:20": clusters(0.8),
    "two clusters, 90:10": clusters(0.9),
    "two clusters, 30:70": clusters(0.3),
    "success or failure, 50:50": clusters(0.5, noise=0),
    "success or failure, 90:10": clusters(0.9, noise=0),
}
SHAPES = FINITE | {"10% of seeds fail": failing(0.1), "30% of seeds fail": failing(0.3)}
EPISODE_SHAPES = FINITE | {
    "two clusters, 97:3": clusters(0.97),
    "success or failure, 99:1": clusters(0.99, noise=0),
}


def coverage(shape: str, seeds: int, trials: int) -> float:
    """The share of intervals that hold the IQM of the whole distribution."""
    rng = np.random.default_rng(seeds)
    truth = interquartile_mean(SHAPES[shape](rng, POPULATION))
    found = map(iqm_interval, SHAPES[shape](rng, (trials, seeds)))
    return float(np.mean([low <= truth <= high for low, high in found]))


def episode_coverage(shape: str, episodes: int, trials: int) -> float:
    """Of the evaluations that get an interval, the share where it holds the true mean."""
    rng = np.random.default_rng(episodes)
    truth = EPISODE_SHAPES[shape](rng, POPULATION).mean()
    found = filter(None, map(mean_interval, EPISODE_SHAPES[shape](rng, (trials, episodes))))
    return float(np.mean([low <= truth <= high for low, high in found]))


def ahead(
    shape: str, seeds: Sequence[int], trials: int, lead: float = 0, spread: float = 1
) -> float:
    """The share of sweeps whose leader is told from any other row. The rows are alike, but for
    the first one's `spread` and its `lead`, in deviations. With a lead, only that row counts."""
    rng, count = np.random.default_rng(sum(seeds)), 0
    shift = lead and lead * SHAPES[shape](rng, POPULATION).std()
    for _ in range(trials):
        rows = [SHAPES[shape](rng, size) for size in seeds]
        rows[0] = spread * rows[0] + shift
        iqms = [(interquartile_mean(row), row.mean()) for row in rows]
        best = iqms.index(max(iqms))
        if np.isfinite(iqms[best][0]) and not (lead and best):
            count += any(leads(rows.pop(best), rows))
    return count / trials
