"""Which files make up a job's config: its groups, its one preset and its experiment.

A defaults list alone cannot say that the preset depends on the algo and the env, or that a
choice of optimizer discards values tuned for another. So Hydra's list is computed twice: once to
see what the user and the experiment chose, and again with the env and the preset filled in.
"""

import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from hydra._internal.config_repository import IConfigRepository
from hydra._internal.defaults_list import DefaultsList, create_defaults_list
from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from rlrun.config import files
from rlrun.config.flat import SECTION_GROUPS
from rlrun.config.limits import MAX_DEFAULTS
from rlrun.config.overrides import line_of, parse, quoted
from rlrun.config.source import YamlSource
from rlrun.errors import Refusal, did_you_mean

OPTIONAL_GROUPS = ("preset", "experiment")

Choices = Mapping[str, str | None]


@dataclass(frozen=True)
class Layer:
    file: Path | str
    values: dict[str, Any]
    is_recipe: bool  # a preset or an experiment: it adjusts keys, where other files define them
    hydra: Any  # what it sets of Hydra's own settings, which are not among the values


@dataclass(frozen=True)
class Stack:
    layers: list[Layer]  # from low precedence to high
    choices: Choices  # the option of every group
    typed_groups: frozenset[str]
    lines: list[str]  # overrides with which Hydra picks these same files


class Catalog:
    """The config files within reach of one command."""

    def __init__(self, repository: IConfigRepository, config_name: str) -> None:
        self.repository = repository
        self.config_name = config_name
        self.is_group = cache(repository.group_exists)  # asked for each override of each job
        self.sources = [s for s in repository.get_sources() if isinstance(s, YamlSource)]

    def is_choice(self, override: Override) -> bool:
        key = override.key_or_group
        if "." in key or not self.is_group(key):
            return False
        return not isinstance(override.value(), dict)

    def options(self, group: str) -> list[str]:
        return self.repository.get_group_options(group)

    def values(self, path: str) -> dict[str, Any]:
        loaded = self.repository.load_config(path)
        assert loaded is not None
        values: Any = OmegaConf.to_container(loaded.config)
        return values

    def stack(
        self, choices: Sequence[Override], typed_id: str | None, parent: str | None = None
    ) -> Stack:
        """The files for these typed group choices, and this typed `env.id`. `parent` is a built-in
        algo whose presets and default env stand in for those of the chosen one."""
        typed: dict[str, str | None] = {}
        others = []  # choices in Hydra's groups and in the user's own
        for override in choices:
            if (group := override.key_or_group) in SECTION_GROUPS + OPTIONAL_GROUPS:
                typed[group] = self._option(override)
            else:
                others.append(line_of(override))

        first = self._defaults(others + _as_lines({g: typed[g] for g in typed if g != "preset"}))
        chosen = {*typed, *first.overrides.override_choices}  # by the user or the experiment
        picks = dict(typed)
        if {"algo", "env", "preset"} <= first.overrides.known_choices.keys():
            picks |= self._pick(first, typed, chosen, typed_id, parent)

        lines = others + _as_lines(picks)
        final = self._defaults(lines)
        layers = self._layers(final, typed, chosen)
        if parent:
            layers = [self._inherited(layer, layers, parent) for layer in layers]
        return Stack(layers, {**final.overrides.known_choices, **picks}, frozenset(typed), lines)

    def _pick(
        self,
        first: DefaultsList,
        typed: Choices,
        chosen: set[str],
        typed_id: str | None,
        parent: str | None,
    ) -> Choices:
        """The env and the preset, unless they were chosen already."""
        algo, env = (first.overrides.known_choices[group] for group in ("algo", "env"))
        env_id = typed_id
        for layer in reversed(self._layers(first, typed, chosen)):
            if env_id is None and layer.is_recipe and isinstance(layer.values.get("env"), dict):
                env_id = layer.values["env"].get("id")
        if env_id is not None:
            candidates = [*([env] if env else []), *self.options("env")]
            env = next((e for e in candidates if self.values(f"env/{e}").get("id") == env_id), None)
        elif "env" not in chosen and self._takes_only_box(algo, parent):
            env = "pendulum"

        picks = {} if "env" in typed else {"env": env}
        algo = parent or algo
        presets = self.options(f"preset/{algo}")
        if "preset" not in chosen:
            name = next((name for name in (env, "general") if name in presets), None)
            picks["preset"] = name and f"{algo}/{name}"
        elif typed.get("preset") in presets:
            picks["preset"] = f"{algo}/{typed['preset']}"
        return picks

    def _takes_only_box(self, *algos: str | None) -> bool:
        """By the first of them that says which actions it takes."""
        said = (files.actions(file) for algo in algos for file in self._files(f"algo/{algo}")[:1])
        return next(filter(None, said), None) == ["Box"]

    def _inherited(self, layer: Layer, layers: Sequence[Layer], parent: str) -> Layer:
        """A parent's preset sets only those `algo.*` keys that the child has left as they were."""
        if Path(layer.file).parent.parts[-2:] != ("preset", parent):
            return layer
        own: dict[str, Any] = {}
        for each in layers:
            own |= {} if each.is_recipe else each.values.get("algo", {})
        original = self.values(f"algo/{parent}")
        kept = {
            key: value
            for key, value in (layer.values.get("algo") or {}).items()
            if key in own and own[key] == original.get(key)
        }
        return replace(layer, values=layer.values | {"algo": kept})

    def _option(self, override: Override) -> str | None:
        group, value = override.key_or_group, override.value()
        if group in OPTIONAL_GROUPS and (override.is_delete() or value in (None, "none", "None")):
            return None
        option = str(value).removesuffix(".yaml")
        options = self.options(group)
        if group == "preset":
            algos = self.options("algo")
            options = [f"{a}/{name}" for a in algos for name in self.options(f"preset/{a}")]
            if any(name.endswith(f"/{option}") for name in options):
                return option
        if self.repository.config_exists(f"{group}/{option}"):
            return option
        for source in self.sources:
            if (file := Path(source.path, group, f"{option.removesuffix('.yml')}.yml")).is_file():
                raise Refusal(f"{file} must have a name that ends in .yaml.")
        advice = {
            "env": " For any other Gymnasium env, use env.id=ID.",
            "experiment": " For your own DIR/experiment/NAME.yaml, add --config-dir DIR.",
        }
        raise Refusal(
            f"{line_of(override)}: there is no such {group}."
            f"{did_you_mean(option, options) or ' Choose from ' + ', '.join(options) + '.'}"
            f"{advice.get(group, '')}"
        )

    def _defaults(self, lines: list[str]) -> DefaultsList:
        overrides = [parse(line) for line in lines]
        repository: Any = _Counting(self.repository)
        try:
            return create_defaults_list(
                repository, self.config_name, overrides, prepend_hydra=True, skip_missing=False
            )
        except ValueError as error:  # Hydra's type for a malformed defaults list
            raise Refusal(str(error)) from None

    def _layers(self, defaults: DefaultsList, typed: Choices, chosen: set[str]) -> list[Layer]:
        layers = []
        for default in defaults.defaults:
            path = default.config_path
            assert path is not None
            group = path.partition("/")[0]
            if group == "hydra":
                continue
            values = self.values(path)
            for name in reversed(default.package.split(".") if default.package else []):
                values = {name: values}
            hydra = values.pop("hydra", None)
            is_recipe = group not in SECTION_GROUPS and path != "config"
            if is_recipe:
                # Values that were tuned for one network or optimizer do not carry to another.
                for section in {"network", "optimizer"} & {
                    *(chosen if group == "preset" else typed)
                }:
                    values.pop(section, None)
                if "env" in typed and isinstance(values.get("env"), dict):
                    values["env"].pop("id", None)
            layers.append(Layer(self._only_file(path), values, is_recipe, hydra))
        return layers

    def _files(self, path: str) -> list[Path]:
        return list(dict.fromkeys(s.file(path) for s in self.sources if s.is_config(path)))

    def _only_file(self, path: str) -> Path | str:
        found = self._files(path)
        if len(found) > 1 and found[0].is_relative_to(files.CONF):
            fix = "Use --config-path to replace it" if path == "config" else "Rename it"
            raise Refusal(f"{found[1]} would be shadowed by the built-in {path}.yaml. {fix}.")
        return found[0] if found else path


class _Counting:
    """A repository that stops Hydra, which would follow a loop of defaults lists for ever."""

    def __init__(self, repository: IConfigRepository) -> None:
        self.repository = repository
        self.entries: Counter[str] = Counter()
        self.loads: Counter[str] = Counter()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.repository, name)

    def load_config(self, config_path: str) -> Any:
        loaded = self.repository.load_config(config_path)
        if loaded and loaded.defaults_list:
            path = posixpath.normpath(config_path)
            self.loads[path] += 1
            self.entries[path] += len(loaded.defaults_list)
        if self.entries.total() > 2 * MAX_DEFAULTS:  # Hydra loads a file twice for each use
            repeated = [f"{path}.yaml" for path, count in self.loads.items() if count > 4]
            cause = (
                f"{', '.join(repeated[:4])} would be included again and again" if repeated else ""
            )
            raise Refusal(
                f"The defaults lists have a loop, or more than the limit of {MAX_DEFAULTS} entries"
                f"{cause and ': '}{cause}. Include each file once, and none from itself."
            )
        return loaded


def _as_lines(choices: Choices) -> list[str]:
    return [f"{group}={quoted(name)}" if name else f"~{group}" for group, name in choices.items()]
