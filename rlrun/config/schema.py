"""From config values to `RunSettings`, checked against the settings' own annotations."""

import math
from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from rlrun.config import migration
from rlrun.config.overrides import comma_hint
from rlrun.config.spelling import THOUSANDS
from rlrun.errors import Refusal, did_you_mean
from rlrun.settings import (
    OPTIMIZER_SETTINGS,
    AlgoSettings,
    NonNegative,
    Range,
    RunSettings,
)

Flat = dict[str, Any]  # values by dotted key, such as "optimizer.lr"


class BadValue(Refusal):
    def __init__(self, key: str, value: Any, allowed: str) -> None:
        hint = comma_hint(value) if isinstance(value, str) else ""
        super().__init__(f"{key}={_spelled(value)} is not allowed: it must be {allowed}.{hint}")
        self.key = key


@cache
def field_types(settings_class: type) -> dict[str, Any]:
    return get_type_hints(settings_class, include_extras=True)


SECTIONS: dict[str, Any] = {
    name: kind for name, kind in field_types(RunSettings).items() if is_dataclass(kind)
}


@cache
def key_types(optimizer: str) -> dict[str, Any]:
    """The annotation of every key, except those that only a trainer can describe."""
    types = {name: kind for name, kind in field_types(RunSettings).items() if name not in SECTIONS}
    for section, kind in _section_classes(optimizer).items():
        types |= {_key(section, name): hint for name, hint in field_types(kind).items()}
    return types | {"algo.name": str, "optimizer.critic_lr_scale": NonNegative}


def check_values(values: Flat) -> Flat:
    """The values in their proper types, with the critic's rate filled in."""
    checked = dict(values)
    types = key_types(values["optimizer.name"])
    follows_lr = values.get("optimizer.critic_lr") is None
    for key, annotation in types.items():
        if not (follows_lr and key == "optimizer.critic_lr"):
            checked[key] = convert(key, values.get(key, "???"), annotation)
    if follows_lr:
        rate = critic_rate(checked["optimizer.lr"], checked["optimizer.critic_lr_scale"])
        checked["optimizer.critic_lr"] = convert("optimizer.critic_lr", rate, NonNegative)
    return checked


def critic_rate(lr: float, scale: float) -> float:
    rate = float(lr) * float(scale)
    return rate if rate == lr else float(f"{rate:.14g}")  # so that 3e-4 times 3 reads 0.0009


def check_algo_values(values: Flat, trainer_settings: type) -> Flat:
    """The values, with the algo's checked against its trainer's `Settings`."""
    types = {_key("algo", name): hint for name, hint in field_types(trainer_settings).items()}
    built_in = [c for c in trainer_settings.__mro__ if c.__module__.startswith("rlrun.algos.")]
    inherited = {_key("algo", name) for each in built_in for name in field_types(each)}
    values = migration.fitted_to_trainer(values, types, inherited)
    given = {key for key in values if key.startswith("algo.")} - {"algo.name", "algo._target_"}
    name = values["algo.name"]
    for key in sorted(given - types.keys()):
        raise Refusal(f"The trainer of {name} has no setting {key}.{did_you_mean(key, types)}")
    for key in sorted(types.keys() - given):
        raise Refusal(f"The trainer of {name} needs {key}. Add it to the algo's YAML file.")
    return values | {key: convert(key, values[key], hint) for key, hint in types.items()}


def to_settings(values: Flat, trainer_settings: type) -> RunSettings:
    """Arrange values that have been checked."""
    scalars: Flat = {}
    fixed: Flat = {}
    for name, hint in field_types(trainer_settings).items():
        (scalars if _is_tensor(hint) else fixed)[name] = values[_key("algo", name)]
    parts: Flat = {name: values[name] for name in field_types(RunSettings) if name not in SECTIONS}
    parts["algo"] = AlgoSettings(values["algo.name"], values.get("algo._target_"), scalars, fixed)
    classes = _section_classes(values["optimizer.name"])
    parts |= {name: to_section(values, name, kind) for name, kind in classes.items()}
    return RunSettings(**parts)


def to_section(values: Flat, section: str, settings_class: Any) -> Any:
    return settings_class(**{n: values[_key(section, n)] for n in field_types(settings_class)})


def convert(key: str, value: Any, annotation: Any) -> Any:
    try:
        return _convert(value, annotation)
    except (ValueError, OverflowError):
        if value == "???":
            raise Refusal(f"{key} has no value: it must be {_allowed(annotation)}.") from None
        raise BadValue(key, value, _allowed(annotation)) from None


def _section_classes(optimizer: str) -> dict[str, Any]:
    """Of every section but the algo's."""
    classes = {name: kind for name, kind in SECTIONS.items() if name != "algo"}
    return classes | {"optimizer": OPTIMIZER_SETTINGS[optimizer]}


def _convert(value: Any, annotation: Any) -> Any:
    kind, limits = _unwrap(annotation)
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if origin in (Union, UnionType):
        for option in arguments:
            try:
                return _convert(value, option)
            except ValueError:
                continue
    elif origin is Literal:
        if any(type(value) is type(option) and value == option for option in arguments):
            return value
    elif origin is tuple:
        if isinstance(value, list | tuple):
            kinds = arguments[:1] * len(value) if arguments[-1] is ... else arguments
            return tuple(_convert(item, hint) for item, hint in zip(value, kinds, strict=True))
    elif origin in (Mapping, dict):
        if isinstance(value, dict):
            return {_convert(k, arguments[0]): _convert(v, arguments[1]) for k, v in value.items()}
    elif kind in (int, float) or _is_tensor(kind):
        if isinstance(value, int | float | str) and not isinstance(value, bool):
            return _number(value, limits, whole=kind is int)
    elif isinstance(value, kind) and value != "???":
        return value
    raise ValueError


def _number(value: float | str, limits: Range, whole: bool) -> float:
    if whole and isinstance(value, str) and THOUSANDS.fullmatch(value):
        raise ValueError
    number = float(value)
    above = number > limits.low if limits.open_low else number >= limits.low
    below = number < limits.high if limits.open_high else number <= limits.high
    if not (math.isfinite(number) and above and below) or (whole and not number.is_integer()):
        raise ValueError
    return int(number) if whole else number


def _allowed(annotation: Any) -> str:
    kind, limits = _unwrap(annotation)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return ", or ".join(_allowed(option) for option in arguments)
    if origin is Literal:
        return "one of " + ", ".join(_spelled(option) for option in arguments)
    if origin is tuple:
        size = "" if arguments[-1] is ... else f" of {len(arguments)}"
        return f"a [list]{size}, each {_allowed(arguments[0])}"
    if origin in (Mapping, dict):
        each = "" if arguments[1] is Any else f", each value {_allowed(arguments[1])}"
        return "a {name: value} mapping" + each
    if kind in (int, float) or _is_tensor(kind):
        bounds = [
            f" {word} {bound:,}"
            for word, bound in (
                ("above" if limits.open_low else "at least", limits.low),
                ("below" if limits.open_high else "at most", limits.high),
            )
            if math.isfinite(bound)
        ]
        noun = "a whole number" if kind is int else "a finite number"
        return noun + ("," if bounds else "") + " and".join(bounds)
    return {bool: "true or false", str: "text", type(None): "null"}.get(kind, f"a {kind}")


def _unwrap(annotation: Any) -> tuple[Any, Range]:
    if get_origin(annotation) is not Annotated:
        return annotation, Range()
    kind, *notes = get_args(annotation)
    return kind, next((note for note in reversed(notes) if isinstance(note, Range)), Range())


def _is_tensor(annotation: Any) -> bool:
    # By name, because most values are checked before torch is imported.
    return repr(_unwrap(annotation)[0]) == "<class 'torch.Tensor'>"


def _key(section: str, field: str) -> str:
    return f"{section}.{'_target_' if field == 'target' and section != 'algo' else field}"


def _spelled(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value)
