"""What a command asks to train: each job's overrides, and the Hydra settings of them all."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rlrun.config import overrides
from rlrun.config.composer import Composer
from rlrun.config.hydra_node import JOB_NUMBER, differing_keys, plain_node
from rlrun.config.limits import InterpolationBudget
from rlrun.config.overrides import line_of, parse
from rlrun.config.resolver import Resolved
from rlrun.config.stored import HYDRA_FOLDER
from rlrun.errors import Refusal

# Hydra's settings that rlrun does not follow, with the values that they may keep.
FIXED_HYDRA_KEYS: dict[str, tuple[object, ...]] = {
    "hydra.job.chdir": (None, False),
    "hydra.output_subdir": (HYDRA_FOLDER,),
    "hydra.callbacks": ({},),
    "hydra.sweeper._target_": ("hydra._internal.core_plugins.basic_sweeper.BasicSweeper",),
    "hydra.sweeper.max_batch_size": (None,),
}
# By the last part of `hydra.launcher._target_`. rlrun starts the jobs itself, so it is only a name.
LAUNCHERS = {"FusedLauncher": "fused", "SlurmLauncher": "slurm", "BasicLauncher": "basic"}


@dataclass(frozen=True)
class ConfigFiles:
    """Where to look for YAML files, beside rlrun's own."""

    config_dir: str | None = None
    config_path: str | None = None
    config_name: str | None = None

    def composer(self, typed: Sequence[Override]) -> Composer:
        return Composer(typed, self.config_dir, self.config_path, self.config_name)


class Command:
    def __init__(self, lines: Sequence[str], files: ConfigFiles, sweep: bool | None) -> None:
        self.files, self.typed = files, [parse(line) for line in lines]
        self.composer = files.composer(self.typed)
        self.resolver = self.composer.resolver
        self.hydra_config = config = self.composer.hydra_config(self.typed)
        _refuse_unsupported(config)
        self.is_sweep = config.hydra.mode == RunMode.MULTIRUN if sweep is None else sweep
        self.swept: list[Override] | None = None
        if self.is_sweep:
            self.hydra_config, self.typed, self.jobs = _expand(self.composer, config, self.typed)
            self.swept = [override for override in self.typed if override.is_sweep_override()]
        else:
            overrides.refuse_sweeps(self.typed)
            self.jobs = [tuple(self.typed)]
        self.hydra_config.hydra.mode = RunMode.MULTIRUN if self.is_sweep else RunMode.RUN
        self.keys = list(dict.fromkeys(override.key_or_group for override in self.swept or ()))
        if "workers" in self.keys:
            raise Refusal("workers is one number for the whole sweep, so it cannot be swept.")
        target = str(self.launcher_settings().get("_target_"))
        if not (launcher := LAUNCHERS.get(target.rpartition(".")[2])):
            names = ", ".join(LAUNCHERS.values())
            raise Refusal(
                f"rlrun cannot launch with {target}. Set hydra/launcher to one of {names}."
            )
        self.launcher = launcher

    def launcher_settings(self) -> dict[str, Any]:
        values: Any = OmegaConf.to_container(self.hydra_config.hydra.launcher, resolve=True)
        return values

    @staticmethod
    def numbered(job: Resolved) -> Resolved:
        """So that the command which repeats a job gives it the number that its values depend on."""
        if not any(re.match(JOB_NUMBER, source) for source in job.reads):
            return job
        return replace(job, overrides=(*job.overrides, parse(f"hydra.job.num={job.number}")))

    def single_run_prefix(self, jobs: Sequence[Resolved]) -> list[str]:
        """The start of a command line that trains one of this sweep's jobs by itself."""
        words = ["rlrun"]
        for name, value in vars(self.files).items():
            words += [f"--{name.replace('_', '-')}", value] if value else []
        about_files = ("hydra.searchpath", "hydra.job.")
        words += [line_of(o) for o in self.typed if o.key_or_group.startswith(about_files)]
        modes = {self.composer.node(job.stack, job.hydra_overrides)["mode"] for job in jobs}
        return words + ["hydra.mode=RUN"] * ("MULTIRUN" in modes)


def _refuse_unsupported(hydra_config: DictConfig) -> None:
    for key, allowed in FIXED_HYDRA_KEYS.items():
        with InterpolationBudget():
            value = OmegaConf.select(hydra_config, key)
        if value not in allowed:
            raise Refusal(f"rlrun does not support changing {key}.")


def _expand(
    composer: Composer, hydra_config: DictConfig, typed: Sequence[Override]
) -> tuple[DictConfig, list[Override], list[tuple[Override, ...]]]:
    """Hydra's settings as the swept files have them, all the overrides, and each job's."""
    grid = _grid(hydra_config)
    jobs = overrides.expand([*grid, *typed], composer)
    composer.refuse_mixed_settings(jobs)
    first = composer.node(composer.resolver.stack(jobs[0]), jobs[0])
    if differing_keys(plain_node(hydra_config), first):
        as_typed = hydra_config.hydra.overrides.task
        hydra_config = composer.hydra_config(jobs[0])
        hydra_config.hydra.overrides.task = as_typed
        _refuse_unsupported(hydra_config)
        first_job, grid = jobs[0], grid + _grid(hydra_config)
        jobs = overrides.expand([*grid, *typed], composer)
        composer.refuse_mixed_settings([first_job, *jobs])
    return hydra_config, [*grid, *typed], jobs


def _grid(hydra_config: DictConfig) -> list[Override]:
    """Interpolations in it are left for each job."""
    params = plain_node(hydra_config)["sweeper"].get("params") or {}
    if not isinstance(params, dict):
        raise Refusal("hydra.sweeper.params must hold indented `key: values` lines.")
    return [parse(f"{key}={'null' if text is None else text}") for key, text in params.items()]
