"""One searched key: from Hydra's sweep grammar to a distribution, and from a sample to a line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from rlrun.config.composer import Composer
from rlrun.config.overrides import IntervalSweep, Override, RangeSweep, expand, line_of, parse
from rlrun.errors import Refusal

INSIDE = 2**-0.5  # a share of an interval at which no round number lies


@dataclass(frozen=True)
class Axis:
    override: Override
    distribution: BaseDistribution
    values: Sequence[Any] | None  # all of them, unless it is continuous
    probes: Sequence[Any]  # if these pass the checks, the others will
    digits: int = 12  # to which a real number is rounded

    @property
    def key(self) -> str:
        return self.override.key_or_group

    @property
    def size(self) -> float:
        return math.inf if self.values is None else len(self.values)

    def line(self, value: Any) -> str:
        if isinstance(self.distribution, FloatDistribution):
            rounded = float(f"{value:.{self.digits}g}")
            value = min(max(rounded, self.distribution.low), self.distribution.high)
        return f"{self.override.get_key_element()}={value}"


def read_axis(override: Override, loader: Composer) -> Axis:
    line, sweep = line_of(override), override.value()
    tags: set[str] = getattr(sweep, "tags", set())
    if tags - {"log"} or (tags and not isinstance(sweep, IntervalSweep)):
        raise Refusal(f"{line}: the only tag is log, around an interval: tag(log,interval(A,B)).")
    if isinstance(sweep, IntervalSweep):
        return _interval(override, sweep)
    lines = dict.fromkeys(line_of(each) for (each,) in expand([override], loader))
    if len(lines) < 2:
        raise Refusal(f"{line} has one value, so there is nothing to search. Write {min(lines)}.")
    if not isinstance(sweep, RangeSweep):
        choices = [each.partition("=")[2] for each in lines]
        return Axis(override, CategoricalDistribution(choices), choices, choices)
    values: list[Any] = [parse(each).value() for each in lines]
    step: Any = abs(sweep.step)
    whole = all(isinstance(value, int) for value in values)
    values = sorted(values if whole else (float(f"{value:.12g}") for value in values))
    kind = IntDistribution if whole else FloatDistribution
    distribution = kind(values[0], values[-1], step=step)
    return Axis(override, distribution, values, [values[0], values[1], values[-1]])


def _interval(override: Override, sweep: IntervalSweep) -> Axis:
    line, low, high, log = line_of(override), sweep.start, sweep.end, "log" in sweep.tags
    assert low is not None and high is not None
    if not (low < high and math.isfinite(high - low)):
        raise Refusal(f"{line}: an interval needs two finite bounds, the lower one first.")
    if log and low <= 0:
        raise Refusal(f"{line}: on a log scale, both bounds must be above 0.")
    if isinstance(low, int) and isinstance(high, int):
        if max(-low, high) > 2**53:
            raise Refusal(f"{line}: whole numbers can be searched only up to 2^53.")
        distribution = IntDistribution(low, high, log=log)
        return Axis(override, distribution, range(low, high + 1), [low, low + 1, high])
    # Three digits make readable names. An interval such as (0.99, 0.999) needs more.
    digits = 3 + max(0, round(math.log10(max(-low, high) / (high - low))))
    probes = [low, low + INSIDE * (high - low), high]
    return Axis(override, FloatDistribution(low, high, log=log), None, probes, digits)
