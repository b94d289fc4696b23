"""How often the intervals and the verdict are right, on simulated returns.

python -m studies.seed_intervals prints the tables of docs/statistics.md.
"""

import argparse
from collections.abc import Iterable

from tests.analysis.simulated_returns import (
    EPISODE_SHAPES,
    FINITE,
    SHAPES,
    ahead,
    coverage,
    episode_coverage,
)

# Each row's seeds.
SWEEPS = {
    "5, 5": (5, 5),
    "10, 10": (10, 10),
    "5, 20": (5, 20),
    "5, 50": (5, 50),
    "5, 5, 20": (5, 5, 20),
    "20 rows of 5": (5,) * 20,
}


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
