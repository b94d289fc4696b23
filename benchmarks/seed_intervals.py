"""How often the intervals and the verdict are right, on simulated returns.

python benchmarks/seed_intervals.py prints the tables of docs/statistics.md.
"""

import argparse
from collections.abc import Callable, Iterable, Sequence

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
# Each row's seeds.
SWEEPS = {
    "5, 5": (5, 5),
    "10, 10": (10, 10),
    "5, 20": (5, 20),
    "5, 50": (5, 50),
    "5, 5, 20": (5, 5, 20),
    "20 rows of 5": (5,) * 20,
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


def table(title: str, columns: Iterable[object], rows: Iterable[tuple[str, list[float]]]) -> None:
    header = [title, *map(str, columns)]
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name, shares in rows:
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def main(trials: int) -> None:
    seeds, episodes = (10, 12, 15, 20, 50), (100, 300, 1000)
    rows = ((s, [coverage(s, n, 5 * trials) for n in seeds]) for s in SHAPES)
    table("The IQM is held, by seeds", seeds, rows)
    rows = ((s, [episode_coverage(s, n, 2 * trials) for n in episodes]) for s in EPISODE_SHAPES)
    table("The mean is held, by episodes", episodes, rows)
    rows = ((s, [ahead(s, each, trials) for each in SWEEPS.values()]) for s in SHAPES)
    table("A false lead, by seeds", SWEEPS, rows)
    rows = (
        (f"{x} times", [ahead("normal", each, trials, spread=x) for each in SWEEPS.values()])
        for x in (0, 5)
    )
    table("A false lead, by the first row's spread", SWEEPS, rows)
    cases = {"1 deviation, 5 seeds": (1, 5), "1, 10": (1, 10), "2, 5": (2, 5), "2, 10": (2, 10)}
    rows = ((s, [ahead(s, (n, n), trials // 2, x) for x, n in cases.values()]) for s in FINITE)
    table("A lead is found", cases, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="sweeps for each figure")
    main(parser.parse_args().trials)
