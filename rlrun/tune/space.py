"""A search's fixed overrides and its axes, checked before anything is written."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from rlrun.config import migration, schema
from rlrun.config.composer import Composer
from rlrun.config.environment import shared_variables
from rlrun.config.hydra_node import JOB_NUMBER, differing_keys
from rlrun.config.overrides import JOB_LIMIT, Override, comma_hint, line_of, parse
from rlrun.config.resolver import Resolved, refuse_unused
from rlrun.errors import Refusal
from rlrun.launch.planning import Plan, plan_each, refuse_unfit_machine
from rlrun.records.sweep import env_name
from rlrun.tune.axes import Axis, read_axis

EXAMPLE = "'optimizer.lr=tag(log,interval(1e-5,1e-2))'"
HYDRA_KEYS = ("hydra.sweep.dir", "hydra.searchpath", "hydra.job.env_set", "hydra.job.env_copy")
# Keys and whole sections that cannot be searched, with the reasons.
UNSEARCHABLE = {
    ("seed",): "a search would find a lucky seed. Use --seeds K to train each trial on K seeds",
    ("total_steps", "max_episodes", "solved"): "trials are compared on one budget. Give one value",
    ("eval", "log", "checkpoint", "workers", "engine", "device"): "it is not part of what is "
    "learnt. Give one value",
}

Point = Mapping[str, Any]  # a value for each axis, by key


class Space:
    def __init__(self, lines: Sequence[str], config_dir: str | None) -> None:
        last = {o.get_key_element().lstrip("+"): o for o in map(parse, lines)}
        typed = list(last.values())
        for override in typed:
            _refuse_unfit(override)
        self.composer = Composer(typed, config_dir)
        self.fixed = [override for override in typed if not override.is_sweep_override()]
        self.axes = [read_axis(o, self.composer) for o in typed if o.is_sweep_override()]
        if not self.axes:
            raise Refusal(f"There is nothing to search. Give a key a range, such as {EXAMPLE}.")
        # With which another command finds the same config files.
        self.file_arguments = ["--config-dir", config_dir] if config_dir else []
        self.file_arguments += [
            line_of(o) for o in typed if o.key_or_group.startswith(HYDRA_KEYS[1:])
        ]
        self.keys = [axis.key for axis in self.axes]
        self.probes, self.structures = self._check()
        self.variables = self.probes[0].resolved.variables
        self.seed: int = self.probes[0].settings.seed
        self.hydra_config = self.composer.hydra_config(
            [*self.fixed, *map(parse, self.lines(self._corners()[0]))]
        )

    def lines(self, point: Point) -> list[str]:
        return [axis.line(point[axis.key]) for axis in self.axes]

    def grid(self, trials: int) -> list[Point] | None:
        """Every point, if there are enough trials for them all."""
        if math.prod(axis.size for axis in self.axes) > trials:
            return None
        points = product(*(axis.values or () for axis in self.axes))
        return [dict(zip(self.keys, point, strict=True)) for point in points]

    def plan(self, lines: Sequence[str], seeds: range) -> list[Plan]:
        """The jobs of one trial."""
        jobs = [self.resolve([*lines, f"seed={seed}"]) for seed in seeds]
        shared_variables([self.variables, *(job.variables for job in jobs)])
        return plan_each(self.composer.resolver, jobs)

    def resolve(self, lines: Sequence[str]) -> Resolved:
        """The fixed overrides, then these."""
        last = {o.get_key_element(): o for o in [*self.fixed, *map(parse, lines)]}
        return self.composer.resolver.resolve(list(last.values()))

    def configs(self) -> list[Point]:
        """The values of each probe, as JSON keeps them."""
        return json.loads(json.dumps([plan.resolved.values for plan in self.probes]))

    def refuse_changes(self, earlier: Sequence[Point]) -> None:
        """Trials of changed config files could not be compared with the earlier ones."""
        configs = self.configs()
        changes = [
            f"{key} was {then} and is now {now}"
            for before, after in zip(earlier, configs, strict=False)
            for key, then, now in migration.changed_values(before, after)
            if key != "workers"
        ]
        if changes or len(earlier) != len(configs):
            raise Refusal(
                "The config files have changed since this search began:"
                f" {changes[0] if changes else 'a group has other options'}."
                " Put that back, or start a new search."
            )

    def _corners(self) -> list[Point]:
        """For every choice of groups, all other axes at their first values, and at their last."""
        catalog = self.composer.resolver.catalog
        groups = [axis for axis in self.axes if catalog.is_choice(axis.override)]
        choices = math.prod(axis.size for axis in groups)
        if 2 * choices * sum(len(axis.probes) for axis in self.axes) > JOB_LIMIT:
            raise Refusal(
                f"Checking this search would take more than the limit of {JOB_LIMIT:,} jobs."
                " Use fewer choices, or intervals."
            )
        return [
            {axis.key: axis.probes[end] for axis in self.axes}
            | {axis.key: option for axis, option in zip(groups, options, strict=True)}
            for options in product(*(axis.probes for axis in groups))
            for end in (0, -1)
        ]

    def _check(self) -> tuple[list[Plan], float]:
        """Plan the corners and the edges that leave them. Those plans, and about how many
        structures the space holds."""
        corners = self._corners()
        edges = {
            axis.key: [
                [tuple(self.lines({**corner, axis.key: value})) for value in axis.probes]
                for corner in corners
            ]
            for axis in self.axes
        }
        points = dict.fromkeys(tuple(self.lines(corner)) for corner in corners)
        points |= dict.fromkeys(point for each in edges.values() for edge in each for point in edge)
        try:
            jobs = [self.resolve(point) for point in points]
            refuse_unused(jobs)
            # A trial's seeds must agree with one another too.
            reseeded = self.resolve([*next(iter(points)), f"seed={jobs[0].values['seed'] ^ 1}"])
            shared_variables([job.variables for job in (*jobs, reseeded)])
            self._refuse_hydra_settings(jobs)
            _refuse_unsearchable(jobs)
            _refuse_mixed_envs(jobs)
            plans = dict(zip(points, plan_each(self.composer.resolver, jobs), strict=True))
        except schema.BadValue as error:
            hints = [_hint(axis, str(error)) for axis in self.axes if axis.key == error.key]
            raise Refusal(f"{error}{''.join(hints)}") from None
        refuse_unused([plan.resolved for plan in plans.values()])
        refuse_unfit_machine(list(plans.values()))
        structures = 1.0
        for axis in self.axes:
            along = [[plans[point].settings for point in edge] for edge in edges[axis.key]]
            if all(settings == edge[0] for edge in along for settings in edge):
                raise Refusal(
                    f"{line_of(axis.override)} has no effect: all its values give the same run."
                    " Remove it, or the override that takes its place."
                )
            if any(len({settings.structure() for settings in edge}) > 1 for edge in along):
                structures *= axis.size
        return list(plans.values()), structures

    def _refuse_hydra_settings(self, jobs: Sequence[Resolved]) -> None:
        """Those that a file sets. A search has its own grid, launcher and names for jobs."""
        self.composer.refuse_mixed_settings([(*j.overrides, *j.hydra_overrides) for j in jobs])
        typed = jobs[0].hydra_overrides
        untouched = self.composer.node(self.composer.resolver.stack([]), typed)
        for key in differing_keys(untouched, self.composer.node(jobs[0].stack, typed)):
            if not key.startswith(("hydra.job.name", "hydra.job.config")):
                _refuse_hydra_key(key)


def _refuse_hydra_key(key: str) -> None:
    if not key.startswith(HYDRA_KEYS):
        raise Refusal(
            f"rlrun tune does not take {key}. It trains on this machine, in outputs/ or in"
            " hydra.sweep.dir=DIR."
        )


def _refuse_unsearchable(jobs: Sequence[Resolved]) -> None:
    for job in jobs:
        if job.values["eval.episodes"] == 0:
            raise Refusal(
                "eval.episodes=0 turns evaluation off, but a search compares its trials by their"
                " evaluations. Give at least 1."
            )
        for source in job.reads:
            if re.match(rf"{JOB_NUMBER}|hydra[.:]mode|now:", source):
                raise Refusal(
                    f"rlrun tune does not take ${{{source}}}, which would change when a trial goes"
                    " on. Use ${hydra:runtime.output_dir} to tell jobs apart."
                )


def _refuse_unfit(override: Override) -> None:
    key = override.key_or_group
    if override.is_hydra_override():
        if override.is_sweep_override():
            raise Refusal(f"{line_of(override)}: Hydra's own settings cannot be searched.")
        _refuse_hydra_key(key)
    for names, reason in UNSEARCHABLE.items():
        if override.is_sweep_override() and key.partition(".")[0] in names:
            hint = comma_hint(line_of(override).partition("=")[2])
            raise Refusal(f"{key} cannot be searched: {reason}.{hint}")


def _refuse_mixed_envs(jobs: Sequence[Resolved]) -> None:
    names = {
        env_name(job.values) + (f" with {drawn}" if (drawn := job.values["env.randomize"]) else "")
        for job in jobs
    }
    if len(names) > 1:
        first, second = sorted(names)[:2]
        raise Refusal(
            f"Returns on {first} and on {second} cannot be compared. Fix one env for the search,"
            " with env= or env.id= and one value for each of its settings."
        )


def _hint(axis: Axis, error: str) -> str:
    text = line_of(axis.override).partition("=")[2]
    if axis.values is None and "whole number" in error:
        return " For whole numbers, write int(interval(A,B))."
    return comma_hint(text) or f" It lies in {text}, which includes both ends."
