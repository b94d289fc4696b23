"""From settings to a routine that is ready to advance."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from torch import Tensor

from rlrun.algos.feeds import AsyncRollouts, Episodes, Minibatches, Replay, Rollouts
from rlrun.engine.builders import Stopped, build_missing
from rlrun.engine.compiled import Compiled
from rlrun.engine.cuda import OnDevice
from rlrun.engine.keys import graph_key
from rlrun.engine.runner import Engine, Runner
from rlrun.envs.interface import Task
from rlrun.envs.make import make_envs
from rlrun.errors import Refusal, first_line
from rlrun.settings import RunSettings
from rlrun.training.asynchronous import AsyncRoutine
from rlrun.training.chunk import Chunk
from rlrun.training.learner import Learner
from rlrun.training.replay import ReplayRoutine
from rlrun.training.routines import EpisodeRoutine, MinibatchRoutine, RolloutRoutine, Routine
from rlrun.training.streams import Purpose, env_seeds, spawn_seeds

# An entry that runs less often than this share of the most frequent update is not worth a graph.
MIN_CALL_SHARE = 0.03


def build_routine(members: Sequence[RunSettings], task: Task) -> Routine:
    return routine_for(Learner(members, task), task)


def routine_for(learner: Learner, task: Task) -> Routine:
    match feed := learner.trainer.feed():
        case Rollouts():
            return RolloutRoutine(learner, feed.steps)
        case AsyncRollouts():
            return AsyncRoutine(learner, feed)
        case Minibatches():
            return MinibatchRoutine(learner, feed)
        case Replay():
            return ReplayRoutine(learner, feed)
        case Episodes():
            if task.max_episode_steps is None:
                raise Refusal(
                    f"This algo learns from whole episodes, but {task.id} has no time "
                    "limit. Give it one, such as env.max_episode_steps=500, or try algo=a2c."
                )
            return EpisodeRoutine(learner, task.max_episode_steps)
    raise TypeError(f"feed() returned {feed!r}, which is none of those in rlrun.algos.feeds")


def hot_entries(routine: Routine) -> list[str]:
    calls = routine.calls_per_round
    return ["act", *(n for n in routine.updates if calls[n] >= MIN_CALL_SHARE * calls["update"])]


def start_routine(
    chunk: Chunk,
    note: Callable[[str], None],
    should_stop: Callable[[], bool] = lambda: False,
    shared: Sequence[Tensor] | None = None,
) -> tuple[Routine, Engine]:
    """The started routine, and the engine that in fact runs it. `shared` is for A3C's workers."""
    members = chunk.members()
    routine = build_routine(members, chunk.task)
    routine.rehearse()
    if isinstance(routine, AsyncRoutine):
        routine.share(shared)
    runner = runner_for(chunk, routine, note, should_stop)
    seeds = [member.seed for member in members]
    env = members[0].env
    envs = make_envs(env, chunk.task, [env_seeds(seed, env.num_envs) for seed in seeds])
    routine.start(runner, envs, seeds)
    for padding in set(range(chunk.width)) - chunk.by_slot().keys():
        routine.retire(padding)
    return routine, runner.engine


def runner_for(
    chunk: Chunk, routine: Routine, note: Callable[[str], None], should_stop: Callable[[], bool]
) -> Runner:
    """The chunk's engine on the chunk's device. What `auto` chose may give way to the CPU, and
    compiling to the eager engine."""
    entries, settings = routine.entries(), chunk.jobs[0].settings
    if chunk.device != "cpu":
        try:
            (on_device := OnDevice(entries, chunk.device)).try_out()
        except Exception as error:  # an old driver, too little memory, or a user's module
            if settings.device != "auto":
                raise
            note(f"Running on the CPU, as the GPU failed: {first_line(error)}")
        else:
            if chunk.engine == "compiled":
                on_device.capture(note)
            on_device.upload(routine.learner.learnt())
            return on_device
    if chunk.engine == "eager":
        if chunk.lacks_compiler:
            note("Running on the eager engine. With a C++ compiler, this would train faster.")
        return Runner(entries)
    singles = entries
    if chunk.width > 1:
        (alone := build_routine([settings], chunk.task)).rehearse()
        singles = alone.entries()
    structure = f"{settings.learner_structure()} {chunk.task.obs_shape} {chunk.task.action_space}"
    classes = [type(routine.learner.trainer)]
    if target := settings.network.target:
        classes.append(pkgutil.resolve_name(target))
    try:
        keys = {n: graph_key(n, singles[n], structure, classes) for n in hot_entries(routine)}
        build_missing({key: singles[name] for name, key in keys.items()}, note, should_stop)
        return Compiled(entries, chunk.width, singles, keys)
    except Stopped:
        raise
    except Exception as error:  # such as a user's class that cannot be pickled or has no source
        note(f"Running on the eager engine, as compiling failed: {error}")
        return Runner(entries)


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
