"""A run's records, condensed to a size that does not depend on its length."""

import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlrun.records.curves import stream_episodes, stream_events

STRETCHES = 50
WINDOW_EPISODES = 10
SHORTEST_OPENING, LONGEST_OPENING = 5, 4000  # episodes
TAGS = frozenset(
    {
        "return/eval",
        "td_delta/mean",
        "td_delta/abs",
        "critic/explained_variance",
        "critic/q_mean",
        "grad_norm/actor",
        "grad_norm/critic",
        "policy/entropy",
        "policy/std",
        "exploration/temperature",
    }
)


class Returns(NamedTuple):
    """Of consecutive training episodes."""

    episodes: int
    mean: float
    variance: float
    step: int  # about where the last of them ended

    def spreads_above(self, other: "Returns") -> float:
        """The lead of the mean, in deviations of one episode's return."""
        return _over(self.mean - other.mean, (self.variance + other.variance) / 2)

    def errors_above(self, other: "Returns") -> float:
        """The lead of the mean, in standard errors: Welch's t."""
        variance = self.variance / self.episodes + other.variance / other.episodes
        return _over(self.mean - other.mean, variance)


class Series(NamedTuple):
    """A tag's mean in each stretch that has a point."""

    first: float  # the first point on its own
    shares: np.ndarray  # of the run's steps, at each stretch's end
    means: np.ndarray

    def after(self, start: float) -> float:
        """The median past that share of the run, or else the last value."""
        late = self.means[self.shares > start]
        return float(np.median(late) if len(late) else self.means[-1])


class PooledRecords:
    """The run, cut into stretches of equally many steps."""

    def __init__(self, folder: Path, steps: int) -> None:
        self.steps = max(steps, 1)
        self._read_episodes(folder)
        self.series = self._read_series(folder)

    def _read_episodes(self, folder: Path) -> None:
        self.first_returns = np.zeros(0)
        self.sums = np.zeros((3, STRETCHES))  # count, sum and squares, about the first return
        self.largest_reward = 0.0  # the size of an episode's mean reward
        self.longest_episode = 0
        for block in stream_episodes(folder):
            returns = block["return"]
            self.first_returns = np.append(self.first_returns, returns)[:LONGEST_OPENING]
            index, offsets = self._stretch(block["step"]), returns - self.first_returns[0]
            self.sums += [np.bincount(index, offsets**power, STRETCHES) for power in range(3)]
            self.largest_reward = max(self.largest_reward, abs(returns / block["length"]).max())
            self.longest_episode = max(self.longest_episode, int(block["length"].max()))
        self.episodes = int(self.sums[0].sum())

    def _read_series(self, folder: Path) -> dict[str, Series]:
        first: dict[str, float] = {}
        totals: dict[str, list[float]] = defaultdict(lambda: [0.0] * STRETCHES)
        counts: dict[str, list[int]] = defaultdict(lambda: [0] * STRETCHES)
        for event in stream_events(folder, ("td_delta/abs", "return/eval")):
            index = min(max(event.step - 1, 0) * STRETCHES // self.steps, STRETCHES - 1)
            for value in event.summary.value:
                if (tag := value.tag) in TAGS:
                    first.setdefault(tag, number := value.simple_value)
                    totals[tag][index] += number
                    counts[tag][index] += 1
        series = {}
        for tag, value in first.items():
            used = np.flatnonzero(counts[tag])
            means = np.take(totals[tag], used) / np.take(counts[tag], used)
            series[tag] = Series(value, (used + 1) / STRETCHES, means)
        return series

    def _stretch(self, steps: np.ndarray) -> np.ndarray:
        # A live run's records can be ahead of its summary.
        return np.clip((steps - 1) * STRETCHES // self.steps, 0, STRETCHES - 1)

    def openings(self, num_envs: int) -> list[Returns]:
        """The first few episodes, three times as many, and so on, up to a fifth of them all. Some
        envs are learnt within a few, and others need thousands to see through the noise."""
        most = min(self.episodes // 5, LONGEST_OPENING)
        origin = float(self.first_returns[0])
        offsets = self.first_returns - origin  # so that equal returns have a variance of exactly 0
        # Among several envs, the first episodes to end are the shortest.
        firsts = [offsets[: max(min(3 * num_envs, most), SHORTEST_OPENING)]]
        while (size := 3 * len(firsts[-1])) <= most:
            firsts.append(offsets[:size])
        return [Returns(len(x), origin + float(x.mean()), float(x.var(ddof=1)), 0) for x in firsts]

    def returns(self, start: float, end: float = 1.0) -> Returns:
        """Between two shares of the run, or from earlier where that holds too few episodes."""
        low, high = round(start * STRETCHES), round(end * STRETCHES)
        while low and self.sums[0, low:high].sum() < WINDOW_EPISODES:
            low -= 1
        return self._pooled(low, high)

    def windows(self) -> list[Returns]:
        """The stretches in order, joined until each has enough episodes. A short rest is left."""
        windows, low, held = [], 0, 0.0
        for high, count in enumerate(self.sums[0].tolist(), 1):
            if (held := held + count) >= WINDOW_EPISODES:
                windows.append(self._pooled(low, high))
                low, held = high, 0.0
        return windows

    def _pooled(self, low: int, high: int) -> Returns:
        count, total, squares = self.sums[:, low:high].sum(1).tolist()
        step = high * self.steps // STRETCHES
        if count < 2:
            return Returns(1, math.nan, math.nan, step)
        variance = max(squares - total * total / count, 0.0) / (count - 1)
        return Returns(int(count), float(self.first_returns[0]) + total / count, variance, step)


def _over(lead: float, variance: float) -> float:
    if variance == 0:
        return math.copysign(math.inf, lead) if lead else 0.0
    return lead / math.sqrt(variance)
