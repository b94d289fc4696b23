"""Tries each job's env, and refuses a job that needs more copies at once than its env allows."""

from collections.abc import Sequence

from rlrun.envs.interface import EnvSpec
from rlrun.envs.trial import try_env
from rlrun.errors import Refusal
from rlrun.settings import RunSettings


def tried_envs(jobs: Sequence[RunSettings]) -> list[EnvSpec]:
    several = {repr(job.env) for job in jobs if _opens_several(job, len(jobs))}
    envs = {repr(job.env): job.env for job in jobs}
    specs = {name: try_env(env, name in several) for name, env in envs.items()}
    for job in jobs:
        _refuse_clash(job, specs[repr(job.env)])
    return [specs[repr(job.env)] for job in jobs]


def _processes(job: RunSettings) -> int:
    return job.algo.fixed.get("workers", 1)


def _opens_several(job: RunSettings, jobs: int) -> bool:
    """The final evaluation does not count, as the training envs are closed by then."""
    evaluates_meanwhile = (
        job.eval.episodes > 0 and (job.eval.every_steps or job.total_steps) < job.total_steps
    )
    side_by_side = jobs > 1 and job.workers != 1
    return job.env.num_envs > 1 or _processes(job) > 1 or evaluates_meanwhile or side_by_side


def _refuse_clash(job: RunSettings, spec: EnvSpec) -> None:
    if spec.clash and job.env.num_envs > 1:
        apart = "" if spec.one_at_a_time else ", or a process for each with env.backend=async"
        raise Refusal(
            f"{spec.id} cannot have env.num_envs={job.env.num_envs} copies open at once, as "
            f"{spec.clash}. Use env.num_envs=1{apart}."
        )
    if spec.one_at_a_time and _processes(job) > 1:
        raise Refusal(
            f"{spec.id} cannot be open in several workers at once, as {spec.clash}. "
            "Use algo.workers=1, or algo=a2c."
        )
