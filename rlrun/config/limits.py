"""How large a config may be. Hydra and OmegaConf would take hours, or all the memory, on a few
hundred bytes that refer to themselves, so each limit is checked before they do the work."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import yaml
from omegaconf import Container
from omegaconf.errors import InterpolationResolutionError

from rlrun.config.files import DATA_ADVICE, MAX_BYTES
from rlrun.errors import Refusal

MAX_VALUES = 10_000
MAX_DEPTH = 32
MAX_DEFAULTS = 200
MAX_INTERPOLATIONS = 500
MAX_INTERPOLATED_LENGTH = 2000
# A run's stored config joins several files and what was typed, and must always open again.
STORED_SCALE = 10
STORED_DEPTH = 40

LOOP = "interpolations refer to one another in a loop, or too deeply. Give one of them a value."
_METHOD = "_resolve_interpolation_from_parse_tree"
_RESOLVE = getattr(Container, _METHOD)


@dataclass
class _Size:
    """Of a YAML node, with its aliases written out."""

    values: int = 0
    characters: int = 0
    interpolations: int = 0
    depth: int = 0

    def add(self, child: "_Size") -> None:
        self.values += child.values
        self.characters += child.characters
        self.interpolations += child.interpolations
        self.depth = max(self.depth, child.depth + 1)


def check_yaml(text: str, file: object, is_stored: bool = False) -> None:
    """Reads only the parser's events, and stops at the first that is past a limit."""
    total, deepest = _Size(), STORED_DEPTH if is_stored else MAX_DEPTH
    anchored: dict[str | None, _Size] = {}
    unclosed: list[tuple[str | None, _Size]] = []
    for event in _events(text, file, deepest):
        where = f"{file}, line {event.start_mark.line + 1}"
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, size = unclosed.pop()
            anchored[anchor] = size
            if unclosed:
                unclosed[-1][1].add(size)
            continue
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in unclosed):
                raise Refusal(f"{where}: the alias *{event.anchor} is inside itself. Remove it.")
            size = anchored.get(event.anchor, _Size())
        elif isinstance(event, yaml.ScalarEvent):
            size = anchored[event.anchor] = _Size(1, len(event.value), event.value.count("${"))
            if size.interpolations:
                check_brackets(event.value, where)
        elif isinstance(event, yaml.CollectionStartEvent):
            size = _Size(values=1, depth=1)
        else:
            continue
        total.add(size)
        _check_total(total, where, STORED_SCALE if is_stored else 1)
        check_depth(len(unclosed) + size.depth, where, deepest)
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, size))
        elif unclosed:
            unclosed[-1][1].add(size)


def _events(text: str, file: object, deepest: int) -> Iterator[Any]:
    try:
        yield from yaml.parse(text, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and has its own limit
            check_depth(deepest + 1, str(file), deepest)
        raise


def _check_total(total: _Size, where: str, scale: int) -> None:
    for count, limit, noun in (
        (total.values, MAX_VALUES * scale, "keys and values"),
        (total.characters, MAX_BYTES * scale, "characters"),
        (total.interpolations, MAX_INTERPOLATIONS, "interpolations"),
    ):
        if count > limit:
            raise Refusal(
                f"{where}: the file has more than the limit of {limit:,} {noun}, counting each"
                f" alias in full. {DATA_ADVICE}"
            )


def check_depth(depth: int, where: str, limit: int = MAX_DEPTH) -> None:
    if depth > limit:
        raise Refusal(f"{where} is nested deeper than the limit of {limit} levels. Flatten it.")


def check_brackets(text: str, where: str, depth: int = 0) -> None:
    """For an override or an interpolation, which are parsed by recursion."""
    steps = (1 if bracket in "[{(" else -1 for bracket in re.findall(r"[][{}()]", text))
    check_depth(depth + max(accumulate(steps), default=0), where)
    if "${" in text and len(text) > MAX_INTERPOLATED_LENGTH:
        raise Refusal(
            f"{where}: text with an interpolation is longer than the limit of"
            f" {MAX_INTERPOLATED_LENGTH:,} characters. {DATA_ADVICE}"
        )


class InterpolationBudget:
    """OmegaConf works an interpolation out anew at each use, so ten keys that each use the one
    before ten times never finish. It has no hook, so the method that does it is wrapped."""

    def __init__(self) -> None:
        self.uses = self.characters = self.values = 0
        self.excess = ""  # the key at which it ran out

    def __enter__(self) -> None:
        self.outer = getattr(Container, _METHOD)
        setattr(Container, _METHOD, lambda *given, **named: self._resolve(*given, **named))

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        setattr(Container, _METHOD, self.outer)
        if self.excess:  # whatever OmegaConf has made of the error
            raise Refusal(
                f"{self.excess}: interpolations expand past the limit of {MAX_INTERPOLATIONS} uses,"
                f" {MAX_VALUES:,} values or 1 MiB. Remove the loop or the repetition."
            ) from None
        if kind is RecursionError:
            raise Refusal(f"The config's {LOOP}") from None

    def _resolve(self, *given: Any, **named: Any) -> Any:
        self.uses += 1 + len(str(named["value"])) // 50  # long text is slow to parse
        if not self.excess and self.uses <= MAX_INTERPOLATIONS:
            result = _RESOLVE(*given, **named)
            text = str(result)
            self.characters += len(text)
            self.values += text.count(",") if isinstance(result, Container) else 0
            if self.characters <= MAX_BYTES and self.values <= MAX_VALUES:
                return result
        self.excess = self.excess or named["value"]._get_full_key(None) or "An interpolation"
        raise InterpolationResolutionError(self.excess)
