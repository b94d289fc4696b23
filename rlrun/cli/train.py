"""`rlrun` without a command: Hydra's flags, then one run or a sweep."""

import argparse
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from rlrun.cli import summaries as closing
from rlrun.cli.terminal import say
from rlrun.config import folders, overrides
from rlrun.config.composer import Composer, hydra_errors_as_refusals
from rlrun.config.environment import variables_set
from rlrun.config.hydra_node import JOB_NUMBER, differing_keys, plain_node
from rlrun.config.interpolation import escaped, in_folder
from rlrun.config.limits import InterpolationBudget
from rlrun.config.overrides import line_of, parse, quoted
from rlrun.config.resolver import Resolved
from rlrun.errors import Refusal, did_you_mean
from rlrun.launch.planning import Plan, plan_jobs, refuse_unfit_machine
from rlrun.launch.slurm import request as slurm
from rlrun.launch.slurm.settings import SlurmSettings
from rlrun.records.summary import Summary
from rlrun.wording import counted

# Hydra's settings that rlrun does not follow, with the values that they may keep.
FIXED_HYDRA_KEYS: dict[str, tuple[object, ...]] = {
    "hydra.job.chdir": (None, False),
    "hydra.output_subdir": (folders.HYDRA_FOLDER,),
    "hydra.callbacks": ({},),
    "hydra.sweeper._target_": ("hydra._internal.core_plugins.basic_sweeper.BasicSweeper",),
    "hydra.sweeper.max_batch_size": (None,),
}


@dataclass(frozen=True)
class Launched:
    folder: Path  # the run's or the sweep's
    summaries: dict[Path, Summary]  # by each job's folder
    signal: int  # that interrupted it, or 0


def main(arguments: list[str]) -> int:
    launched = launch(arguments)
    return (
        closing.exit_status(list(launched.summaries.values()), launched.signal) if launched else 0
    )


def launch(arguments: list[str]) -> Launched | None:
    """Nothing, if the arguments only asked for something to be printed."""
    parser = get_args_parser()
    parser.prog, parser.usage = "rlrun", "rlrun [-m] [KEY=VALUE ...]; see rlrun --help"
    flags, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        options = [name for name in parser._option_string_actions if len(name) > 5]
        raise Refusal(
            f"{unknown[0]} is not an option."
            f"{did_you_mean(unknown[0], options)}"
            " Settings are written KEY=VALUE; see rlrun --help."
        )
    if flags.experimental_rerun:
        raise Refusal("To repeat a run, use --config-path RUN/.hydra.")
    if flags.resolve and not flags.cfg:
        raise Refusal("--resolve needs --cfg.")
    typed = [parse(line) for line in flags.overrides]
    with hydra_errors_as_refusals():
        composer = Composer(typed, flags.config_dir, flags.config_path, flags.config_name)
        if flags.cfg or flags.info or flags.hydra_help or flags.shell_completion:
            with InterpolationBudget():
                _answer(composer, typed, flags, parser)
            return None
        hydra_config = composer.hydra_config(typed)
        _refuse_unsupported(hydra_config)
        if flags.multirun or hydra_config.hydra.mode == RunMode.MULTIRUN:
            return _sweep(composer, hydra_config, typed, flags)
        return _run(composer, hydra_config, typed)


def _refuse_unsupported(hydra_config: DictConfig) -> None:
    for key, allowed in FIXED_HYDRA_KEYS.items():
        with InterpolationBudget():
            value = OmegaConf.select(hydra_config, key)
        if value not in allowed:
            raise Refusal(f"rlrun does not support changing {key}.")


def _answer(
    composer: Composer,
    typed: Sequence[Override],
    flags: argparse.Namespace,
    parser: argparse.ArgumentParser,
) -> None:
    """Hydra's flags that print something instead of training."""
    hydra = Hydra("rlrun", composer)
    if flags.shell_completion:
        try:
            with suppress(Refusal):  # a line that is still being typed may well be wrong
                hydra.shell_completion(composer.config_name, flags.overrides)
        except ValueError as error:
            raise Refusal(" ".join(str(error).split())) from None
        return
    if flags.multirun and any(override.is_sweep_override() for override in typed):
        raise Refusal("Only one job's config can be shown. Give each key one value.")
    composer.check(typed)
    if flags.hydra_help:
        hydra.hydra_help(composer.config_name, parser, flags)
    elif flags.cfg:
        hydra.show_cfg(
            composer.config_name, flags.overrides, flags.cfg, flags.package, flags.resolve
        )
    else:
        lines = composer.resolver.stack(typed).lines
        about_files = flags.info.startswith("defaults")
        hydra.show_info(flags.info, composer.config_name, lines if about_files else flags.overrides)


def _run(composer: Composer, hydra_config: DictConfig, typed: Sequence[Override]) -> Launched:
    overrides.refuse_sweeps(typed)
    cluster = slurm.requested(hydra_config)
    with slurm.memory_of(cluster):
        (plan,) = plan_jobs(composer.resolver, [typed])
    with variables_set(plan.resolved.variables):
        return _train_run(hydra_config, plan, cluster)


def _train_run(hydra_config: DictConfig, plan: Plan, cluster: SlurmSettings | None) -> Launched:
    refuse_unfit_machine([plan], cluster)

    from rlrun.launch.launcher import Training
    from rlrun.launch.workers import Stop
    from rlrun.records.lock import locked

    hydra_config.hydra.mode = RunMode.RUN
    stop = Stop.on_signals()
    folder = folders.make_run_folder(hydra_config, plan.resolved)
    closing.announce(plan, folder)
    with variables_set(in_folder(plan.resolved.variables, folder)):
        plans = [plan.at(folder)]
        training = Training.of_plans(plans, [folder], fused=False, stop=stop, slurm=cluster)
        with locked(folder), training.display:
            summary = training.in_workers()[0] if cluster else training.here(0)
    closing.close_run(summary, folder)
    return Launched(folder, {folder: summary}, stop.signal)


def _sweep(
    composer: Composer,
    hydra_config: DictConfig,
    typed: Sequence[Override],
    flags: argparse.Namespace,
) -> Launched:
    hydra_config, typed, expanded = _expand(composer, hydra_config, typed)
    swept = [override for override in typed if override.is_sweep_override()]
    keys = list(dict.fromkeys(override.key_or_group for override in swept))
    if "workers" in keys:
        raise Refusal("workers is one number for the whole sweep, so it cannot be swept.")
    cluster = slurm.requested(hydra_config)
    with slurm.memory_of(cluster):
        plans = plan_jobs(composer.resolver, expanded, swept)
    fused = bool(cluster) or hydra_config.hydra.launcher._target_.endswith("FusedLauncher")
    variables = plans[0].resolved.variables
    with variables_set(variables):
        refuse_unfit_machine(plans, cluster, fused)

    from rlrun.launch.launcher import Training
    from rlrun.launch.workers import Stop
    from rlrun.records.lock import locked

    command = _single_run_command(composer, plans, typed, flags)
    hydra_config.hydra.mode = RunMode.MULTIRUN
    stop = Stop.on_signals()
    jobs = [plan.resolved for plan in plans]
    root, job_folders = folders.make_sweep_folders(hydra_config, jobs, keys)
    say(f"Training {counted(len(jobs), 'job')} in {root}")
    if repeats := len(expanded) - len(jobs):
        say(f"Left out {counted(repeats, 'job')} with the same settings as another.")

    hydra_config.hydra.sweep.dir = escaped(str(root))
    job_lines = [
        [
            *map(line_of, job.overrides),
            f"hydra.sweep.subdir={quoted(str(folder.relative_to(root)))}",
        ]
        for job, folder in zip(jobs, job_folders, strict=True)
    ]
    names = [folder.relative_to(root) for folder in job_folders]
    index = closing.index_sweep(list(map(_with_number, jobs)), names, keys, command, fused)
    with locked(root), variables_set(in_folder(variables, job_folders[0])):
        with folders.refusing_os_errors():
            index.write(root)
        plans = [plan.at(folder) for plan, folder in zip(plans, job_folders, strict=True)]
        training = Training.of_plans(plans, job_folders, fused, stop, cluster)
        context = HydraContext(composer, Callbacks())
        launcher = Plugins.instance().instantiate_launcher(context, training, hydra_config)
        with training.display:
            summaries = [result.return_value for result in launcher.launch(job_lines, 0)]
        closing.close_sweep(index, summaries, root)
    return Launched(root, dict(zip(job_folders, summaries, strict=True)), stop.signal)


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


def _with_number(job: Resolved) -> Resolved:
    """So that the command which repeats a job gives it the number that its values depend on."""
    if not any(re.match(JOB_NUMBER, source) for source in job.reads):
        return job
    return replace(job, overrides=(*job.overrides, parse(f"hydra.job.num={job.number}")))


def _single_run_command(
    composer: Composer, plans: Sequence[Plan], typed: Sequence[Override], flags: argparse.Namespace
) -> list[str]:
    """The start of a command that trains one job from this sweep's config files."""
    command = ["rlrun"]
    for flag in ("--config-dir", "--config-path", "--config-name"):
        if value := getattr(flags, flag[2:].replace("-", "_")):
            command += [flag, value]
    command += [
        line_of(o) for o in typed if o.key_or_group.startswith(("hydra.searchpath", "hydra.job."))
    ]
    modes = {composer.node(p.resolved.stack, p.resolved.hydra_overrides)["mode"] for p in plans}
    return command + ["hydra.mode=RUN"] * ("MULTIRUN" in modes)
