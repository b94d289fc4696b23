"""From a chunk to a routine that is ready to advance, on its engine and with its envs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from torch import Tensor

from rlrun.engine.runner import Engine
from rlrun.envs.make import make_envs
from rlrun.experience.streams import env_seeds
from rlrun.training.assembly import build_routine
from rlrun.training.chunk import Chunk
from rlrun.training.engines import runner_for
from rlrun.training.routines import Routine


def start_routine(
    chunk: Chunk,
    note: Callable[[str], None],
    should_stop: Callable[[], bool] = lambda: False,
    shared: Sequence[Tensor] | None = None,
) -> tuple[Routine, Engine]:
    """The started routine, and the engine that in fact runs it. `shared` is for a worker."""
    if chunk.gpu_failure:
        note(f"Running on the CPU, as {chunk.gpu_failure}.")
    members = chunk.members()
    routine = build_routine(members, chunk.spec)
    routine.dry_run()
    routine.share(shared)
    runner = runner_for(chunk, routine, note, should_stop)
    seeds = [member.seed for member in members]
    env = members[0].env
    envs = make_envs(env, chunk.spec, [env_seeds(seed, env.num_envs) for seed in seeds])
    routine.start(runner, envs, seeds)
    for padding in set(range(chunk.width)) - chunk.by_slot().keys():
        routine.retire(padding)
    return routine, runner.engine


def start_workers(routine: Routine, chunk: Chunk) -> None:
    """The routine's further processes, if it has any, once any checkpoint is loaded."""
    routine.start_workers(partial(_start_worker, chunk), chunk.jobs[0].settings.seed)


def _start_worker(chunk: Chunk, seed: int, shared: Sequence[Tensor]) -> Routine:
    job = replace(chunk.jobs[0], settings=replace(chunk.jobs[0].settings, seed=seed))
    return start_routine(replace(chunk, jobs=(job,)), lambda text: None, shared=shared)[0]
