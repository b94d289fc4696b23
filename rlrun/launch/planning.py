"""From each job's overrides to settings that are known to work. Nothing is written here."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from rlrun.config import schema
from rlrun.config.environment import shared_variables, variables_set
from rlrun.config.interpolation import OUTPUT_DIR, in_folder
from rlrun.config.overrides import Override, comma_hint
from rlrun.config.resolver import Resolved, Resolver, located, refuse_unused
from rlrun.config.saved import SavedRun
from rlrun.envs.interface import EnvSpec
from rlrun.envs.lookup import find_registration
from rlrun.errors import Refusal
from rlrun.launch.slurm.settings import SlurmSettings
from rlrun.settings import RunSettings


@dataclass(frozen=True)
class Plan:
    """A job that has passed every check, and has no folder yet."""

    resolved: Resolved
    settings: RunSettings
    spec: EnvSpec

    def in_folder(self, folder: Path) -> SavedRun:
        """Once it has one, which its settings may refer to."""
        return SavedRun(folder, self.resolved.values, in_folder(self.settings, folder))


def plan_jobs(
    resolver: Resolver,
    jobs: Sequence[Sequence[Override]],
    swept: Sequence[Override] | None = None,
) -> list[Plan]:
    """Check all the jobs. Those that turn out to be the same run are planned once. `swept` is
    given for a sweep, whose jobs are numbered."""
    try:
        resolved = [
            resolver.resolve(job, number=None if swept is None else number)
            for number, job in enumerate(jobs)
        ]
        return _plan_jobs(resolver, resolved)
    except schema.BadValue as error:
        # Under -m, gamma=0,99 arrives here as a job with gamma=99.
        hints = [
            comma_hint(o.get_value_string()) for o in swept or () if o.key_or_group == error.key
        ]
        raise Refusal(f"{error}{''.join(hints)}") from None


def _plan_jobs(resolver: Resolver, resolved: Sequence[Resolved]) -> list[Plan]:
    refuse_unused(resolved)
    plans = plan_each(resolver, resolved)
    refuse_unused([plan.resolved for plan in plans])

    distinct: dict[str, Plan] = {}
    for plan in plans:
        distinct.setdefault(repr(plan.settings), plan)
    return list(distinct.values())


def plan_each(resolver: Resolver, resolved: Sequence[Resolved]) -> list[Plan]:
    """A plan for every job. Keys that a job has no use for are left out, not refused."""
    variables = shared_variables([job.variables for job in resolved])
    with ExitStack() as stack:
        scratch = Path()  # the checks run users' code, which may write to its job's folder
        if any(OUTPUT_DIR in repr((job.values, variables)) for job in resolved):
            scratch = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        stack.enter_context(variables_set(in_folder(variables, scratch)))
        return _plan_each(resolver, resolved, scratch)


def _plan_each(resolver: Resolver, resolved: Sequence[Resolved], scratch: Path) -> list[Plan]:
    for env_id in {job.values["env.id"] for job in resolved}:
        if ":" not in env_id:  # a user's module is for the trial to import
            find_registration(env_id)

    from rlrun.training.check import check  # imports torch, so only after the cheap checks
    from rlrun.training.copies import tried_envs

    checked = [_checked(job) for job in resolved]
    specs = tried_envs([in_folder(settings, scratch) for _, settings in checked])
    plans = []
    idle_by_structure: dict[str, dict[str, str]] = {}
    for (job, settings), spec in zip(checked, specs, strict=True):
        plan = Plan(job, settings, spec)
        structure = plan.settings.structure() + repr(plan.settings.solved)  # all that it reads
        if structure not in idle_by_structure:
            idle_by_structure[structure] = check(plan.in_folder(scratch).settings, spec)
        idle = {
            key: f"{key} has no effect here: {reason.rstrip('.')}."
            for key, reason in idle_by_structure[structure].items()
            if key in job.typed_keys
        }
        if idle:
            without = resolver.resolve([*job.overrides, *job.hydra_overrides], idle, job.number)
            plan = Plan(*_checked(replace(without, unused=job.unused | idle)), spec)
        plans.append(plan)
    return plans


def refuse_missing_tools(
    runs: Sequence[tuple[RunSettings, EnvSpec]], cluster: SlurmSettings | None
) -> None:
    """A GPU or a compiler that was asked for. A cluster's compilers are looked for on its nodes."""
    from rlrun.engine.cuda import has_gpu  # imports torch
    from rlrun.training.engines import refuse_missing_compiler

    needs_gpu = any(settings.device == "cuda" for settings, _ in runs)
    if cluster:
        if needs_gpu and not cluster.has_gpu:
            raise Refusal("device=cuda needs a GPU for each task. Add hydra.launcher.gpus=1.")
        return
    if needs_gpu and not has_gpu():
        raise Refusal(
            "device=cuda needs an NVIDIA GPU and a CUDA build of torch, but torch sees no GPU. "
            "Use device=cpu."
        )
    for settings, spec in one_of_each_structure(runs):
        refuse_missing_compiler(settings, spec)


def refuse_unfit_machine(
    plans: Sequence[Plan], cluster: SlurmSettings | None = None, fused: bool = False
) -> None:
    """For jobs that have no folders yet. A cluster's GPUs are checked on its nodes."""
    from rlrun.launch.grouping import refuse_failing_gpu  # imports torch

    refuse_missing_tools(runs := [(plan.settings, plan.spec) for plan in plans], cluster)
    if not cluster:
        refuse_failing_gpu(runs, fused)


def one_of_each_structure(
    runs: Iterable[tuple[RunSettings, EnvSpec]],
) -> Iterable[tuple[RunSettings, EnvSpec]]:
    return {settings.structure(): (settings, spec) for settings, spec in runs}.values()


def _checked(job: Resolved) -> tuple[Resolved, RunSettings]:
    from rlrun.registry import trainer_class

    target = schema.convert("algo._target_", job.values.get("algo._target_"), str | None)
    trainer = trainer_class(job.values["algo.name"], target)
    try:
        values = schema.check_algo_values(job.values, trainer.Settings)
    except schema.BadValue as error:
        raise located(error, job.origins) from None
    return replace(job, values=values), schema.to_settings(values, trainer.Settings)
