"""What the user typed: Hydra's override grammar, and a sweep's expansion into jobs."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, product

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Override, Quote, QuotedString, RangeSweep
from hydra.core.override_parser.types import IntervalSweep as IntervalSweep
from hydra.errors import HydraException

from rlrun.config.limits import check_brackets
from rlrun.config.spelling import THOUSANDS, UNTYPED, refuse_unclear_words
from rlrun.errors import Refusal

JOB_LIMIT = 10_000

_PATH_KEYS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
_PARSER = OverridesParser.create()


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


@cache
def parse(line: str) -> Override:
    key, equals, value = line.partition("=")
    check_brackets(value, key if len(key) < 80 else f"{key[:80]}...", key.count(".") + 1)
    if value and value[0] not in "'\"[{":
        # Hydra's grammar wants quotes around accents, and around much that a path may hold.
        if key in _PATH_KEYS:
            value = quoted(value)
        elif not value.isascii():
            value = ",".join(part if part.isascii() else quoted(part) for part in value.split(","))
    override = _parse(key + equals + value, line)
    if override.is_hydra_override():
        return override
    if UNTYPED.search(line):
        parsed = override._value
        refuse_unclear_words(line, parsed.list if isinstance(parsed, ChoiceSweep) else parsed)
    elif number := THOUSANDS.search(value):
        if re.search(r"\b(range|int)\(", value):
            raise Refusal(f"{line}: {number[0]} is unclear.{comma_hint(number[0])}")
        if "interval(" not in value and not re.search("['\"$]", value):
            as_text = _parse(key + equals + THOUSANDS.sub(r"'\g<0>'", value), line)
            return replace(as_text, input_line=override.input_line)
    return override


def _parse(text: str, line: str) -> Override:
    try:
        return _PARSER.parse_override(text)
    except HydraException:
        raise Refusal(
            f"Cannot read {line}. Write KEY=VALUE without spaces, a list as KEY=[1,2],"
            " and text with special characters as \"KEY='text'\"."
            f"{comma_hint(line.partition('=')[2])}"
        ) from None


def line_of(override: Override) -> str:
    assert override.input_line is not None
    return override.input_line


def comma_hint(text: str) -> str:
    """A sentence for text that looks like one number with separators in it, or nothing."""
    if re.fullmatch(r"[1-9]\d{0,2}([,. '\u2019\xa0\u202f]\d{3})+", text):
        return (
            f" If {text} is one number, write {'_'.join(re.findall('[0-9]+', text))}:"
            " neither a thousands separator nor a decimal comma is read."
        )
    if re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", text):
        return f" If {text} has a decimal comma, write {text.replace(',', '.')}."
    return ""


def refuse_sweeps(typed: Sequence[Override]) -> None:
    for override in typed:
        if override.is_sweep_override():
            raise Refusal(
                f"{line_of(override)} gives several values."
                f"{comma_hint(override.get_value_string())}"
                " To sweep over them, add -m; for a list, use [brackets]."
            )


def expand(typed: Sequence[Override], loader: ConfigLoader) -> list[tuple[Override, ...]]:
    """Each job's overrides. As in Hydra, the last override of a key wins and varies fastest."""
    last = {override.get_key_element().lstrip("+"): override for override in typed}
    axes = [_lines(override, loader) for override in last.values()]
    if math.prod(len(axis) for axis in axes) > JOB_LIMIT:
        raise Refusal(f"This sweep has more than the limit of {JOB_LIMIT:,} jobs. Split it.")
    return list(product(*([parse(line) for line in axis] for axis in axes)))


def _lines(override: Override, loader: ConfigLoader) -> list[str]:
    """One line for each value, stopping as soon as there are too many."""
    line = line_of(override)
    if not override.is_sweep_override():
        return [line]
    if override.is_hydra_override():
        raise Refusal(f"{line}: Hydra's own settings cannot be swept.")
    if not override.is_discrete_sweep():
        raise Refusal(f"{line}: a sweep needs separate values, such as 1,2,3 or range(1,4).")
    text = override.get_value_string()
    if re.search(r"\d,0\d", text):
        hint = comma_hint(text) or " Write a decimal comma as a point: 0.001,0.01."
        raise Refusal(f"{line} would be split at each comma.{hint}")
    override = replace(override, config_loader=loader)
    if isinstance(sweep := override.value(), RangeSweep):
        if sweep.step == 0:
            raise Refusal(f"{line}: the step of a range cannot be 0.")
        # Shuffling would list the whole range first, and the jobs' order changes nothing.
        override = replace(override, _value=replace(sweep, shuffle=False))
    values = list(islice(override.sweep_string_iterator(), JOB_LIMIT + 1))
    if not values:
        raise Refusal(f"{line} has no values, so the sweep has no jobs.")
    return [f"{override.get_key_element()}={value}" for value in values]
