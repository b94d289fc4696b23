"""How often the ranking's intervals and its verdict are right, on simulated final returns.

python benchmarks/seed_intervals.py
"""

import argparse

import numpy as np

from rlrun.analysis.ranking import Outcome, by_env, rank
from rlrun.analysis.statistics import interquartile_mean, intervals
from rlrun.analysis.verdict import rivals
from rlrun.records.summary import Summary

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "log-normal": lambda rng, size: rng.lognormal(size=size),
    "half at a ceiling": lambda rng, size: np.minimum(rng.normal(size=size), 0),
    "two clusters, 50:50": lambda rng, size: rng.normal(size=size) + 20 * (rng.random(size) < 0.5),
    "two clusters, 70:30": lambda rng, size: rng.normal(size=size) + 20 * (rng.random(size) < 0.7),
}


def coverage(shape: str, seeds: int, trials: int) -> float:
    """The share of intervals that hold the IQM of the whole distribution."""
    rng = np.random.default_rng(seeds)
    truth = interquartile_mean(SHAPES[shape](rng, 200_000))
    low, high = np.transpose(intervals(SHAPES[shape](rng, (trials, seeds)).tolist()))
    return float(np.mean((low <= truth) & (truth <= high)))


def clear_leads(shape: str, seeds: int, configurations: int, trials: int, lead: float = 0) -> float:
    """The share of sweeps with a leader that is told from all others. They are all equal, except
    that `lead` is added to the returns of one."""
    returns = SHAPES[shape](np.random.default_rng(seeds), (trials, configurations, seeds))
    returns[:, 0] += lead
    rows = rank(
        Outcome(str(trial), {"key": str(key)}, "", Summary("finished", seed, eval_return_mean=x))
        for (trial, key, seed), x in np.ndenumerate(returns)
    )
    return float(np.mean([not rivals(table) for table in by_env(rows).values()]))


def main() -> None:
    for shape in SHAPES:
        print(
            "coverage", shape, *(f"{n}: {coverage(shape, n, 4000):.1%}" for n in (5, 6, 8, 10, 20))
        )
    for shape in SHAPES:
        for count, trials in ((2, 500), (20, 200)):
            found = (f"{n}: {clear_leads(shape, n, count, trials):.1%}" for n in (5, 10))
            print(f"false leads among {count}", shape, *found)
    for lead in (1, 2, 3):
        found = (f"{n}: {clear_leads('normal', n, 2, 300, lead):.0%}" for n in (5, 10, 20))
        print(f"a lead of {lead} deviations is found", *found)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
