"""Settings that are given as Python values, as the overrides that a user would type."""

import numbers
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rlrun.config import schema
from rlrun.config.overrides import quoted
from rlrun.config.spelling import meaning
from rlrun.errors import Refusal

# Their entries are set one by one, as with `env.kwargs.NAME=`, which leaves the others as they are.
_MAPPINGS = re.compile(r"env\.(kwargs|randomize)|network\.kwargs|\+?hydra(\..*)?")
_LISTS = re.compile(r"network\.(critic_)?hidden|env\.wrappers|env\.randomize\..+")
_WORD = re.compile(r"(?!(?i:true|false|null|inf|nan)$)[A-Za-z_][\w./:-]*", re.ASCII)


def as_overrides(given: Iterable[str | Mapping[str, Any]], sweeps: bool = False) -> list[str]:
    """If it `sweeps`, a list, an array or a range holds several values for its key."""
    lines = []
    for each in given:
        if isinstance(each, Mapping):
            lines += [f"{key}={_text(key, value, sweeps)}" for key, value in _leaves(each)]
        elif isinstance(each, str) and not each.startswith("-"):
            lines.append(each)
        else:
            raise Refusal(
                f'{each!r} is not an override. Pass a "KEY=VALUE" string, a dict or a keyword;'
                " for -m, call rlrun.train_sweep."
            )
    return lines


def _leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and (
            key in schema.SECTIONS or (value and _MAPPINGS.fullmatch(key))
        ):
            yield from _leaves(value, f"{key}.")
        else:
            yield key, value


def _text(key: str, value: Any, sweeps: bool) -> str:
    value = _plain(value)
    if not (sweeps and isinstance(value, list | range)):
        return _literal(key, value)
    if _LISTS.fullmatch(key) and not any(isinstance(item, list | tuple) for item in value):
        return _literal(key, value)
    if not value:
        raise Refusal(f"{key}={value!r} has no values, so the sweep has no jobs.")
    if isinstance(value, range):
        return f"range({value.start},{value.stop},{value.step})"
    return ",".join(_literal(key, item) for item in value)


def _plain(value: Any) -> Any:
    """Without NumPy's and torch's types."""
    return value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value


def _literal(key: str, value: Any) -> str:
    value = _plain(value)
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, numbers.Real):
        return repr(int(value) if isinstance(value, int) else float(value))
    if isinstance(value, str | os.PathLike):
        text = str(os.fspath(value))
        return text if _WORD.fullmatch(text) and not meaning(text) else quoted(text)
    if isinstance(value, list | tuple | range):
        return f"[{','.join(_literal(key, item) for item in value)}]"
    if isinstance(value, Mapping) and all(isinstance(name, str | int) for name in value):
        return f"{{{','.join(f'{n}:{_literal(str(n), item)}' for n, item in value.items())}}}"
    if key.endswith("_target_") and "<" not in getattr(value, "__qualname__", "<"):
        return _literal(key, f"{value.__module__}.{value.__qualname__}")
    raise Refusal(
        f"{key}={value!r} cannot be stored in a run's config. Give numbers, text, lists or dicts,"
        " or for a _target_, a class that is defined at the top level of its module."
    )
