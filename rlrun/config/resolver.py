"""One job's config: its files in order of precedence, then what was typed.

Files are merged once for each choice of groups. A job then costs a few dictionary updates, where
composing it with OmegaConf would take longer than many jobs take to train.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.override_parser.types import Override

from rlrun.config import schema
from rlrun.config.catalog import Catalog, Stack
from rlrun.config.environment import ENV_SET, as_variables, variables_set
from rlrun.config.flat import nested
from rlrun.config.hydra_node import Node, job_node
from rlrun.config.interpolation import OUTSIDE, Scope, has_interpolation
from rlrun.config.limits import InterpolationBudget
from rlrun.config.merging import Merged, Merger
from rlrun.config.overrides import line_of
from rlrun.config.schema import Flat
from rlrun.config.spelling import refuse_words_from_variables
from rlrun.errors import Refusal


@dataclass(frozen=True)
class Resolved:
    values: Flat  # checked, but for the algo's own
    stack: Stack
    overrides: tuple[Override, ...]  # those that took effect, without Hydra's
    typed_keys: frozenset[str]
    unused: dict[str, str]  # keys that were set but left out, each with the reason
    origins: dict[str, str]  # the file that set each key, unless it was typed
    hydra_overrides: tuple[Override, ...]
    number: int | None  # its place in a sweep
    variables: dict[str, str]  # for its process's environment
    formulas: Flat  # of the values that follow other keys; a null critic's rate is one
    reads: frozenset[str]  # what it took from outside the config, such as `hydra:job.num`
    scope: Callable[[], Scope] = field(compare=False, repr=False)

    @property
    def config(self) -> dict[str, Any]:
        return nested(self.values)


class Resolver:
    def __init__(self, catalog: Catalog, compose: Callable[[Stack, Sequence[Override]], Node]):
        self.catalog = catalog
        self.merger = Merger(catalog)
        self.compose = compose  # the `hydra` node, of these files and these overrides of it
        self._merged: dict[tuple[str | None, ...], Merged] = {}
        self._parents: dict[str, str | None] = {}

    def stack(self, typed: Sequence[Override]) -> Stack:
        return self._split(typed)[0].stack

    def resolve(
        self, typed: Sequence[Override], leave_out: Collection[str] = (), number: int | None = None
    ) -> Resolved:
        merged, changes = self._split(typed)
        values, unused = dict(merged.values), dict(merged.unused)
        typed_keys = set()
        idle = []
        for override in changes:
            keys = self.merger.apply(override, values, merged.keys, unused, leave_out)
            typed_keys |= keys
            if not keys:
                idle.append(override)
        origins = {key: file for key, file in merged.origins.items() if key not in typed_keys}
        kept = tuple(o for o in typed if not o.is_hydra_override() and o not in idle)
        about_hydra = tuple(o for o in typed if o.is_hydra_override())

        def new_scope() -> Scope:
            return self._scope(values, merged.stack, (*kept, *about_hydra), number)

        scope = new_scope()
        written = {key: value for key, value in values.items() if has_interpolation(value)}
        env_set = self._env_set(merged.stack, typed)
        variables = as_variables(scope.get(ENV_SET) if has_interpolation(env_set) else env_set)
        with variables_set(variables):
            finished = {key: scope.get(key) for key in written}
            formulas = {key: scope.formula(written[key], finished[key]) for key in written}
        for key in written:
            refuse_words_from_variables(key, written[key], finished[key])
        if has_interpolation(env_set):
            formulas[ENV_SET] = scope.formula(env_set, variables)
        if values.get("optimizer.critic_lr") is None:
            formulas["optimizer.critic_lr"] = None
        try:
            checked = schema.check_values(values | finished)
        except schema.BadValue as error:
            raise located(error, origins) from None
        reads = frozenset(OUTSIDE.findall(repr((written, env_set))))
        return Resolved(
            *(checked, merged.stack, kept, frozenset(typed_keys), unused, origins),
            *(about_hydra, number, variables, formulas, reads, new_scope),
        )

    def _scope(
        self, values: Flat, stack: Stack, typed: Sequence[Override], number: int | None
    ) -> Scope:
        task = [override for override in typed if not override.is_hydra_override()]
        return Scope(
            values, lambda: job_node(self.compose(stack, typed), task, stack.choices, number)
        )

    def _env_set(self, stack: Stack, typed: Sequence[Override]) -> dict[str, Any]:
        """As written. Most jobs leave Hydra's settings alone, and need not wait for them."""
        if any(layer.hydra for layer in stack.layers) or any(o.is_hydra_override() for o in typed):
            return self.compose(stack, typed)["job"]["env_set"]
        return {}

    def _split(self, typed: Sequence[Override]) -> tuple[Merged, list[Override]]:
        """The files that the overrides choose, merged, and the overrides that change values."""
        choices, changes = [], []
        env_id = target = None
        for override in typed:
            if self.catalog.is_choice(override):
                choices.append(override)
            elif not override.is_hydra_override():
                changes.append(override)
                value: Any = override.value()
                if override.key_or_group == "env.id":
                    env_id = str(value)
                elif override.key_or_group == "env" and "id" in value:
                    env_id = str(value["id"])
                elif override.key_or_group == "algo._target_":
                    target = str(value)
        name = (env_id, target, *map(line_of, choices))
        if name not in self._merged:
            # preset=general names a file only once it is known whose presets the algo has.
            early = [o for o in choices if not _is_short_preset(o)]
            merged = self._merge(early, env_id)
            parent = self._parent(merged, target or merged.values.get("algo._target_"), typed)
            is_final = early == choices and not parent
            self._merged[name] = merged if is_final else self._merge(choices, env_id, parent)
        return self._merged[name], changes

    def _merge(
        self, choices: Sequence[Override], env_id: str | None, parent: str | None = None
    ) -> Merged:
        with InterpolationBudget():
            return self.merger.merge(self.catalog.stack(choices, env_id, parent))

    def _parent(self, merged: Merged, target: Any, typed: Sequence[Override]) -> str | None:
        """The built-in algo that a user's trainer extends, if it has no presets of its own."""
        algo = merged.stack.choices.get("algo")
        if not (algo and isinstance(target, str)) or self.catalog.options(f"preset/{algo}"):
            return None
        if target not in self._parents:
            # Torch and the user's module may read their variables as they are imported.
            env_set = self._env_set(merged.stack, typed)
            if has_interpolation(env_set):
                values = merged.values | {
                    o.key_or_group: o.value() for o in typed if o.key_or_group in merged.values
                }
                env_set = self._scope(values, merged.stack, typed, None).get(ENV_SET)
            with variables_set(as_variables(env_set)):
                from rlrun.registry import base_algo, trainer_class

                self._parents[target] = base_algo(trainer_class(algo, target))
        return self._parents[target]


def _is_short_preset(choice: Override) -> bool:
    name = choice.value() if choice.key_or_group == "preset" else None
    return isinstance(name, str) and "/" not in name


def refuse_unused(jobs: Sequence[Resolved]) -> None:
    """Refuse a key that was set, but that none of the jobs uses."""
    for key, reason in {k: reason for job in jobs for k, reason in job.unused.items()}.items():
        if not any(key in job.values and key not in job.unused for job in jobs):
            raise Refusal(reason)


def located(error: schema.BadValue, origins: dict[str, str]) -> Refusal:
    return Refusal(f"{origins[error.key]}: {error}") if error.key in origins else error
