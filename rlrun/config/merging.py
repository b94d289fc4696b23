"""Values from files in order of precedence, and what an override does to them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.config import migration, schema
from rlrun.config.catalog import OPTIONAL_GROUPS, Catalog, Stack
from rlrun.config.flat import SECTION_GROUPS, choose_in_yaml, flattened
from rlrun.config.limits import InterpolationBudget
from rlrun.config.overrides import line_of
from rlrun.config.schema import SECTIONS, Flat
from rlrun.errors import Refusal, did_you_mean
from rlrun.settings import OPTIMIZER_SETTINGS


@dataclass(frozen=True)
class Merged:
    stack: Stack
    values: Flat
    keys: frozenset[str]  # all that may be set
    unused: dict[str, str]
    origins: dict[str, str]


class Merger:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._users: dict[str, list[str]] = {}

    def merge(self, stack: Stack) -> Merged:
        entries = [
            (layer, key, value)
            for layer in stack.layers
            for key, value in flattened(layer.values, f"{layer.file}: ")
        ]
        defined = {key: value for layer, key, value in entries if not layer.is_recipe}
        defined = defined or {key: value for _, key, value in entries}  # a config of one file
        missing = migration.missing_values(defined)  # from a user's older files
        defined |= missing
        names = {key: defined.get(key, "???") for key in ("algo.name", "optimizer.name")}
        schema.convert("algo.name", names["algo.name"], str)
        if names["optimizer.name"] not in tuple(OPTIMIZER_SETTINGS):
            allowed = "one of " + ", ".join(OPTIMIZER_SETTINGS)
            raise schema.BadValue("optimizer.name", names["optimizer.name"], allowed)
        algo_keys = {key for key in defined if key.startswith("algo.")} | {"algo._target_"}
        keys = frozenset(algo_keys | schema.key_types(names["optimizer.name"]).keys())

        values: Flat = {}
        unused, origins = {}, {}
        for layer, key, value in entries:
            # A recipe's values for its own algo do not bind an algo typed in its place.
            replaced = layer.is_recipe and key.partition(".")[0] in stack.typed_groups
            if key not in keys:
                reason = self._why_unused(key, names, keys, f"{layer.file}: ")
                if not replaced:
                    unused[key] = reason
            elif key in names and value != names[key] and layer.is_recipe:
                if not replaced:
                    raise Refusal(f"{layer.file}: {choose_in_yaml(key.partition('.')[0], value)}")
            else:
                values[key] = _updated(values.get(key), "", value)
                origins[key] = str(layer.file)
        values |= {key: value for key, value in missing.items() if key not in values}
        return Merged(stack, values, keys, unused, origins)

    def apply(
        self,
        override: Override,
        values: Flat,
        keys: frozenset[str],
        unused: dict[str, str],
        leave_out: Collection[str],
    ) -> set[str]:
        """Change `values` as the override says, and return the keys that it changed."""
        line, path, value = line_of(override), override.key_or_group.split("."), override.value()
        depth = 2 if path[0] in SECTIONS else 1
        key, inner = ".".join(path[:depth]), ".".join(path[depth:])
        if override.package is not None:
            raise Refusal(f"{line}: only a group's option can be given an @package.")
        if override.is_delete() and key in keys:
            if not isinstance(values.get(key), dict) or inner not in values[key]:
                raise Refusal(f"{line}: only an entry of a mapping can be deleted. Set a value.")
            values[key] = {name: item for name, item in values[key].items() if name != inner}
            return {key}
        if key in SECTIONS and not isinstance(value, dict):
            example = next(name for name in values if name.startswith(f"{key}."))
            raise Refusal(f"{line}: {key} is a section. Set one of its keys, such as {example}.")
        changed = set()
        for name, item in flattened({key: value}, ""):
            if name in ("algo.name", "optimizer.name") and item != values[name]:
                raise Refusal(f"{line}: to choose it, use {name.partition('.')[0]}={item}.")
            if name not in keys:
                unused[name] = self._why_unused(name, values, keys, "")
            elif name not in leave_out:
                try:
                    values[name] = _updated(values.get(name), inner, item)
                except (OmegaConfBaseException, TypeError, ValueError):
                    raise Refusal(f"{line}: {name} is {values[name]}, with no {inner}.") from None
                changed.add(name)
                if name == "env.kwargs":  # a typed value takes the place of a range
                    values["env.randomize"] = _without(values.get("env.randomize"), inner or item)
        return changed

    def _why_unused(self, key: str, names: Flat, keys: frozenset[str], where: str) -> str:
        """Why a key of some other algo or optimizer is left out. A key of none is refused."""
        section, _, name = key.partition(".")
        if section in ("algo", "optimizer"):
            if key not in self._users:
                options = self.catalog.options(section)
                users = [o for o in options if name in self.catalog.values(f"{section}/{o}")]
                self._users[key] = users
            if self._users[key]:
                return (
                    f"{where}{names[f'{section}.name']} does not use {key}. Remove it, or choose"
                    f" {' or '.join(f'{section}={user}' for user in self._users[key])}."
                )
        raise Refusal(f"{where}{key} is not a known key.{_nearest(key, keys)}")


def _updated(old: Any, inner: str, new: Any) -> Any:
    """A key's value once `new` is set at the path `inner`. Mappings merge, but {} clears."""
    if not inner and not (isinstance(old, dict) and isinstance(new, dict) and new):
        return new
    holder = OmegaConf.create({"value": old})
    with InterpolationBudget():
        OmegaConf.update(holder, f"value.{inner}" if inner else "value", new)
    updated: Any = OmegaConf.to_container(holder)
    return updated["value"]


def _without(ranges: Any, names: Any) -> Any:
    if not isinstance(ranges, dict):  # the schema will refuse it
        return ranges
    names = names if isinstance(names, dict) else [names]
    return {name: bounds for name, bounds in ranges.items() if name not in names}


def _nearest(key: str, keys: frozenset[str]) -> str:
    """A suggestion; the right name in the wrong section, such as `lr`, comes first."""
    if key in OPTIONAL_GROUPS:
        return " " + choose_in_yaml(key, "NAME").replace("to", "To", 1)
    name = key.rpartition(".")[2]
    namesakes = [other for other in sorted(keys) if other.rpartition(".")[2] == name]
    if namesakes:
        return f" Did you mean {' or '.join(namesakes)}?"
    return did_you_mean(key, [*sorted(keys), *SECTION_GROUPS, *OPTIONAL_GROUPS])
