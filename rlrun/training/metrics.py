"""Accumulates every sample of every metric between two logged points."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from rlrun.jit import bind, in_place
from rlrun.records.events import Histogram
from rlrun.training.entries import Update

COUNT, SUM, SQUARES, ABSOLUTES, LOWEST, HIGHEST = range(6)
EMPTY = (0.0, 0.0, 0.0, 0.0, math.inf, -math.inf)

# TD errors are counted in buckets that are each a quarter of an octave wide, on both sides of zero.
PER_OCTAVE, LOWEST_OCTAVE, SIDE = 4, -14, 160
_EDGES = 2.0 ** (LOWEST_OCTAVE + np.arange(1, SIDE + 1) / PER_OCTAVE)
UPPER_EDGES = np.concatenate([-_EDGES[-2::-1], [0.0], _EDGES])


class MetricWindow:
    """Sums over the updates since the last logged point, for each member and tag."""

    def __init__(self, tags: Iterable[str], learning: np.ndarray) -> None:
        """A report counts for the members that are `learning` at the time."""
        members = len(learning)
        self.learning = learning
        self.tags = list(dict.fromkeys(["td_delta", *tags]))
        self.sums = np.tile(EMPTY, (members, len(self.tags), 1))
        self.buckets = np.zeros((members, 2 * SIDE), np.int64)
        self.faulty = False  # some living member reported a number that is not finite

    def after(self, entry: Update, run: Callable[[], object]) -> Callable[[], object]:
        """`run`, followed by adding what it wrote to the entry's report."""
        if not entry.widths:
            return run
        columns = np.array([(self.tags.index(tag), width) for tag, width in entry.widths.items()])
        arrays = (entry.report.numpy(), entry.valid.numpy(), columns, self.learning)
        add = bind(_add, *arrays, self.sums, self.buckets)

        def run_and_add() -> None:
            run()
            if add():
                self.faulty = True

        return run_and_add

    def add(self, tag: str, values: np.ndarray) -> None:
        """One sample for each member, [member], that no entry reports."""
        sums = self.sums[:, self.tags.index(tag)]
        sums[:, COUNT] += self.learning
        sums[:, SUM] += self.learning * values
        sums[:, SQUARES] += self.learning * values**2

    def state(self, member: int) -> dict[str, np.ndarray]:
        """Writable views, by their names in a checkpoint."""
        sums = {f"pool.{tag}": self.sums[member, index] for index, tag in enumerate(self.tags)}
        return sums | {"pool.td_delta.buckets": self.buckets[member]}

    def merge(self, sums: np.ndarray, buckets: np.ndarray) -> None:
        """Take in what another process has accumulated."""
        self.sums[..., :LOWEST] += sums[..., :LOWEST]
        self.sums[..., LOWEST] = np.minimum(self.sums[..., LOWEST], sums[..., LOWEST])
        self.sums[..., HIGHEST] = np.maximum(self.sums[..., HIGHEST], sums[..., HIGHEST])
        self.buckets += buckets
        self.faulty |= not np.isfinite(sums[..., SQUARES]).all()

    def clear(self, member: int) -> None:
        self.sums[member], self.buckets[member] = EMPTY, 0

    def not_finite(self, member: int) -> list[str]:
        squares = self.sums[member, :, SQUARES].tolist()
        return [tag for tag, x in zip(self.tags, squares, strict=True) if not math.isfinite(x)]

    def total(self, member: int, tag: str) -> tuple[float, float]:
        """The count and the sum of a tag's samples."""
        if tag not in self.tags:
            return 0.0, 0.0
        count, total = self.sums[member, self.tags.index(tag), :2].tolist()
        return count, total

    def take(self, member: int) -> dict[str, float | Histogram]:
        """The point to log, by tag. Starts a new window."""
        rows = zip(self.tags, self.sums[member].tolist(), strict=True)
        by_tag = {tag: sums for tag, sums in rows if sums[COUNT] and math.isfinite(sums[SQUARES])}
        point: dict[str, float | Histogram] = {}
        if delta := by_tag.pop("td_delta", None):
            used = np.flatnonzero(self.buckets[member])
            window = slice(used[0], used[-1] + 1)
            point["td_delta/mean"] = delta[SUM] / delta[COUNT]
            point["td_delta/abs"] = delta[ABSOLUTES] / delta[COUNT]
            point["td_delta/std"] = math.sqrt(_variance(delta))
            point["td_delta/histogram"] = Histogram(
                samples=delta[COUNT],
                total=delta[SUM],
                squares=delta[SQUARES],
                lowest=delta[LOWEST],
                highest=delta[HIGHEST],
                upper_edges=UPPER_EDGES[window].tolist(),
                counts=self.buckets[member, window].tolist(),
            )
        target, error = by_tag.pop("critic/target", None), by_tag.pop("critic/error", None)
        if target and error and _variance(target) > 1e-12 * target[SQUARES] / target[COUNT]:
            point["critic/explained_variance"] = 1 - _variance(error) / _variance(target)
        self.clear(member)
        return point | {tag: sums[SUM] / sums[COUNT] for tag, sums in by_tag.items()}


def _variance(sums: list[float]) -> float:
    return max(0.0, sums[SQUARES] / sums[COUNT] - (sums[SUM] / sums[COUNT]) ** 2)


@in_place()
def _add(
    report: np.ndarray,
    valid: np.ndarray,
    columns: np.ndarray,
    learning: np.ndarray,
    sums: np.ndarray,
    buckets: np.ndarray,
) -> bool:
    """Add one report to the sums. Returns whether it held a number that is not finite."""
    found = False
    for m in range(report.shape[0]):
        if not learning[m]:
            continue
        start = 0
        for column in range(columns.shape[0]):
            tag, width = columns[column, 0], columns[column, 1]
            count, total, squares = 0, 0.0, 0.0
            for i in range(width):
                if width == valid.shape[1] and not valid[m, i]:
                    continue
                x = np.float64(report[m, start + i])
                count, total, squares = count + 1, total + x, squares + x * x
                if tag == 0 and math.isfinite(x):
                    sums[m, 0, ABSOLUTES] += abs(x)
                    if x < sums[m, 0, LOWEST]:
                        sums[m, 0, LOWEST] = x
                    if x > sums[m, 0, HIGHEST]:
                        sums[m, 0, HIGHEST] = x
                    size = int((math.log2(abs(x) + 1e-30) - LOWEST_OCTAVE) * PER_OCTAVE)
                    size = 0 if size < 0 else SIDE - 1 if size >= SIDE else size
                    buckets[m, SIDE + size if x >= 0 else SIDE - 1 - size] += 1
            sums[m, tag, COUNT] += count
            sums[m, tag, SUM] += total
            sums[m, tag, SQUARES] += squares
            found |= not math.isfinite(squares)
            start += width
    return found
