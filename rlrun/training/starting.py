"""From a chunk to a routine that is ready to advance, on its engine and with its envs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from torch import Tensor

from rlrun.engine.runner import Engine
from rlrun.envs.make import make_envs
from rlrun.training.assembly import build_routine
from rlrun.training.asynchronous import AsyncRoutine
from rlrun.training.chunk import Chunk
from rlrun.training.engines import runner_for
from rlrun.training.routines import Routine
from rlrun.training.streams import Purpose, env_seeds, spawn_seeds


def start_routine(
    chunk: Chunk,
    note: Callable[[str], None],
    should_stop: Callable[[], bool] = lambda: False,
    shared: Sequence[Tensor] | None = None,
) -> tuple[Routine, Engine]:
    """The started routine, and the engine that in fact runs it. `shared` is for A3C's workers."""
    if chunk.gpu_failure:
        note(f"Running on the CPU, as {chunk.gpu_failure}.")
    members = chunk.members()
    routine = build_routine(members, chunk.spec)
    routine.dry_run()
    if isinstance(routine, AsyncRoutine):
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
    """A3C's further processes, once any checkpoint is loaded. Each resume gives them new seeds."""
    if isinstance(routine, AsyncRoutine) and routine.alive.any():
        seed = chunk.jobs[0].settings.seed + (int(routine.member_steps[0, 0]) << 32)
        seeds = spawn_seeds(seed, Purpose.WORKERS, routine.feed.workers - 1)
        routine.start_workers([partial(_start_worker, chunk, seed) for seed in seeds])


def _start_worker(chunk: Chunk, seed: int, shared: Sequence[Tensor]) -> AsyncRoutine:
    job = replace(chunk.jobs[0], settings=replace(chunk.jobs[0].settings, seed=seed))
    routine, _ = start_routine(replace(chunk, jobs=(job,)), lambda text: None, shared=shared)
    assert isinstance(routine, AsyncRoutine)
    return routine
