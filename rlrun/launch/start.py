"""A new run or sweep: from a command's overrides, through its checks and folders, to results."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rlrun.config import folders
from rlrun.config.command import Command, ConfigFiles
from rlrun.config.composer import hydra_errors_as_refusals
from rlrun.config.environment import variables_set
from rlrun.config.interpolation import in_folder
from rlrun.launch.planning import Plan, plan_jobs, refuse_unfit_machine
from rlrun.launch.reporter import Reporter
from rlrun.launch.slurm import request as slurm
from rlrun.launch.slurm.settings import SlurmSettings
from rlrun.wording import counted

if TYPE_CHECKING:
    from rlrun.launch.results import Launched


@hydra_errors_as_refusals()
def start(
    overrides: Sequence[str], files: ConfigFiles, reporter: Reporter, sweep: bool | None = None
) -> "Launched":
    """Whether it is a `sweep` may be left to `hydra.mode`."""
    command = Command(overrides, files, sweep)
    cluster = slurm.requested(command)
    with slurm.memory_of(cluster):
        plans = plan_jobs(command.resolver, command.jobs, command.swept)
    fused = command.is_sweep and command.launcher != "basic"
    with variables_set(plans[0].resolved.variables):
        refuse_unfit_machine(plans, cluster, fused)
    return _train(command, plans, cluster, fused, reporter)


def _train(
    command: Command,
    plans: Sequence[Plan],
    cluster: SlurmSettings | None,
    fused: bool,
    reporter: Reporter,
) -> "Launched":
    # A refusal should not wait for these.
    from rlrun.launch.jobs import run_jobs, stopping_on_signals
    from rlrun.launch.launchers import Launcher
    from rlrun.launch.results import Launched, index_sweep, rank_sweep
    from rlrun.records.lock import locked

    with stopping_on_signals() as stop:
        root, job_folders = _make_folders(command, plans, reporter)
        index = None
        if command.is_sweep:
            jobs = [command.numbered(plan.resolved) for plan in plans]
            names = [folder.relative_to(root) for folder in job_folders]
            index = index_sweep(jobs, names, command.keys, command.single_run_prefix(jobs), fused)
        variables = in_folder(plans[0].resolved.variables, job_folders[0])
        with locked(root), variables_set(variables):
            if index:
                with folders.refusing_os_errors():
                    index.write(root)
            runs = [(p.in_folder(f), p.spec) for p, f in zip(plans, job_folders, strict=True)]
            summaries = run_jobs(runs, Launcher(fused, cluster), reporter, stop)
            ranking = rank_sweep(index, summaries.values(), root) if index else None
    return Launched(root, summaries, stop.signal, ranking)


def _make_folders(
    command: Command, plans: Sequence[Plan], reporter: Reporter
) -> tuple[Path, list[Path]]:
    """The command's folder, and each job's."""
    jobs = [plan.resolved for plan in plans]
    if command.is_sweep:
        root, job_folders = folders.make_sweep_folders(command.hydra_config, jobs, command.keys)
        reporter.say(f"Training {counted(len(jobs), 'job')} in {root}")
        if repeats := len(command.jobs) - len(jobs):
            reporter.say(f"Left out {counted(repeats, 'job')} with the same settings as another.")
        return root, job_folders
    folder = folders.make_run_folder(command.hydra_config, jobs[0])
    settings, preset = plans[0].settings, jobs[0].stack.choices.get("preset")
    reporter.say(
        f"Training {settings.algo.name} on {settings.env.id}"
        f" for {counted(settings.total_steps, 'step')}"
        f" ({f'preset {preset}' if preset else 'no preset'}) in {folder}"
    )
    return folder, [folder]
