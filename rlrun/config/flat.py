"""A config's two shapes: sections, as in YAML, and values by dotted key."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

from rlrun.config.schema import SECTIONS, Flat
from rlrun.errors import Refusal

SECTION_GROUPS = ("algo", "env", "network", "optimizer")  # each fills the section of its name


def nested(values: Flat) -> dict[str, Any]:
    """The config as sections of plain containers."""
    config: dict[str, Any] = {section: {} for section in SECTION_GROUPS}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (config.setdefault(section, {}) if section else config)[name] = plain(value)
    return config


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def flattened(config: dict[Any, Any], where: str) -> Iterator[tuple[str, Any]]:
    for section, content in config.items():
        if section not in SECTIONS:
            yield str(section), content
        elif isinstance(content, dict):
            for name, value in content.items():
                if value is None and str(name)[0].isdigit():  # what YAML makes of {lr: 0,001}
                    raise Refusal(f"{where}{section} has a decimal comma. Write a point instead.")
                yield f"{section}.{name}", value
        elif section in SECTION_GROUPS and isinstance(content, str):
            raise Refusal(where + choose_in_yaml(section, content))
        elif content is not None:  # None is a section whose lines are all commented out
            raise Refusal(f"{where}{section} must hold indented `key: value` lines.")


def choose_in_yaml(group: str, option: Any) -> str:
    return f"to choose the {group}, put `- override /{group}: {option}` in the defaults list."


def map_text(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy of containers or settings, with every text value in them changed."""
    if isinstance(value, dict):
        return {name: map_text(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_text(item, change) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return replace(value, **map_text(parts, change))
    return change(value) if isinstance(value, str) else value
