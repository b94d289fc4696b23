"""A row of the benchmarks: contenders that take turns, and the record of what they measured."""

import queue
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from statistics import median

from speed.shell import Shell

Figures = dict[str, float]
Measure = Callable[[Shell], Figures]


@dataclass(frozen=True)
class Contender:
    name: str
    measure: Measure  # in every round
    prepare: Measure | None = None  # once, before the first round
    is_peer: bool = False


@dataclass(frozen=True)
class Row:
    name: str
    description: str
    contenders: Sequence[Contender]
    rounds: int = 3
    lanes: int = 1  # contenders that run at once, each on a core of its own


@dataclass
class Result:
    prepared: Figures = field(default_factory=dict)
    rounds: list[Figures] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class Record:
    date: str
    machine: Mapping[str, str]
    results: Mapping[str, Result]

    def values(self, contender: str, figure: str) -> list[float]:
        """One for each round, and none if the contender failed or has not run."""
        result = self.results.get(contender, Result())
        return [] if result.error else [figures[figure] for figures in result.rounds]


Records = Mapping[str, Record]


def measure(row: Row, shell: Shell, say: Callable[[str], None]) -> dict[str, Result]:
    """A contender that fails drops out, and the others go on."""
    results = {contender.name: Result() for contender in row.contenders}
    free: queue.SimpleQueue[tuple[int, ...]] = queue.SimpleQueue()
    for lane in range(row.lanes):
        free.put(shell.cores[lane :: row.lanes])

    def attempt(contender: Contender, what: Measure | None, number: int) -> Figures:
        result = results[contender.name]
        if what is None or result.error:
            return {}
        cores = free.get()
        try:
            return what(replace(shell, round=number, cores=cores))
        except Exception as error:
            say(f"{row.name}: {contender.name} failed:\n{error}")
            result.error = f"{type(error).__name__}: {error}"
            return {}
        finally:
            free.put(cores)

    turns = [(each, number) for number in range(row.rounds) for each in row.contenders]
    with ThreadPoolExecutor(row.lanes) as pool:
        prepared = pool.map(lambda each: attempt(each, each.prepare, 0), row.contenders)
        for result, figures in zip(results.values(), prepared, strict=True):
            result.prepared = figures
        measured = pool.map(lambda turn: attempt(turn[0], turn[0].measure, turn[1]), turns)
        for (contender, _), figures in zip(turns, measured, strict=True):
            if figures:
                results[contender.name].rounds.append(figures)
    return results


def ratios(above: list[float], below: list[float]) -> list[float]:
    """Within each round, or against the median where the two had different rounds."""
    if len(above) == len(below):
        return [a / b for a, b in zip(above, below, strict=True)]
    return [a / median(below) for a in above] if below else []


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def spread(values: list[float], unit: str = "") -> str:
    """The median, with the range of several rounds."""
    if not values:
        return "no result"
    extremes = f" ({number(min(values))}-{number(max(values))})" if len(values) > 1 else ""
    return f"{number(median(values))}{unit}{extremes}"


def judged(values: list[float], unit: str, least: float = 0, most: float = float("inf")) -> str:
    missed = bool(values) and not least <= median(values) <= most
    return spread(values, unit) + " **(miss)**" * missed
