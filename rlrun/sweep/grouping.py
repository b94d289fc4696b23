"""Cuts jobs into chunks, and picks each chunk's engine.

Both depend on the jobs alone, never on the number of workers or on what is cached: a chunk's width
and engine affect its rounding, and a command should give the same bits every time.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rlrun.engine.compiler import find_compiler
from rlrun.engine.runner import Engine
from rlrun.envs.interface import Task
from rlrun.models.network import Network
from rlrun.processes import available_cores
from rlrun.records.checkpoint import Checkpoint
from rlrun.settings import Job, RunSettings
from rlrun.training.assembly import build_routine, hot_entries
from rlrun.training.asynchronous import AsyncRoutine
from rlrun.training.checkpoints import Place
from rlrun.training.chunk import Chunk

MAX_WIDTH = 8
CHUNK_BYTES = 2**30
# Rough costs, in seconds. Only their ratios matter, and those vary little between machines.
EAGER_ACT, EAGER_UPDATE, COMPILE_GRAPH = 45e-6, 700e-6, 8.0
MULTIPLY_ADD = 2e-11


@dataclass(frozen=True)
class Cost:
    """Of one member."""

    eager_seconds: float  # that compiling would save over the whole run
    compile_seconds: float
    is_heavy: bool  # arithmetic, not the overhead of calls, takes most of the time
    storage_bytes: int
    has_processes: bool  # for its envs or its workers

    @classmethod
    def estimate(cls, settings: RunSettings, task: Task) -> "Cost":
        routine = build_routine([settings], task)
        calls = routine.calls_per_round
        steps = settings.total_steps
        if settings.max_episodes and task.max_episode_steps:
            steps = min(steps, settings.max_episodes * task.max_episode_steps)
        rounds = steps / (routine.steps * settings.env.num_envs)
        updates = sum(calls[name] for name in routine.updates)
        networks = [m for m in routine.learner.modules() if isinstance(m, Network)]
        products = sum(network.multiply_adds() for network in networks)
        samples = calls["update"] * routine.updates["update"].valid.numel()
        overhead = calls["act"] * EAGER_ACT + updates * EAGER_UPDATE
        return cls(
            eager_seconds=rounds * overhead,
            compile_seconds=COMPILE_GRAPH * len(hot_entries(routine)),
            is_heavy=3 * products * samples * MULTIPLY_ADD > overhead,
            storage_bytes=sum(array.nbytes for array in routine.storage),
            has_processes=settings.env.backend == "async" or isinstance(routine, AsyncRoutine),
        )


def chunk_width(jobs: int, cost: Cost) -> int:
    """Wide where members can share the overhead of a call, and 1 where there is little to share."""
    if cost.has_processes or cost.is_heavy:
        return 1
    widest = max(1, min(MAX_WIDTH, CHUNK_BYTES // cost.storage_bytes))
    chunks = 2 * math.ceil(jobs / widest / 2)  # an even number keeps at least two cores busy
    return math.ceil(jobs / chunks)


def pick_engine(chunks: int, cost: Cost, settings: RunSettings) -> Engine:
    if settings.engine != "auto":
        return settings.engine
    repays = cost.eager_seconds * math.ceil(chunks / 2) > cost.compile_seconds
    return "compiled" if repays and find_compiler() else "eager"


def make_chunks(jobs: Sequence[Job], tasks: Sequence[Task], fused: bool = True) -> list[Chunk]:
    """Unless `fused`, each job has a chunk to itself, and they train one after another."""
    groups: defaultdict[str, list[tuple[Job, Task]]] = defaultdict(list)
    for job, task in zip(jobs, tasks, strict=True):
        groups[job.settings.structure()].append((job, task))
    cores = available_cores()
    side_by_side = min(jobs[0].settings.workers or cores, len(jobs)) if fused else 1
    chunks = []
    for group in groups.values():
        members = tuple(job for job, _ in group)
        settings, task = members[0].settings, group[0][1]
        cost = Cost.estimate(settings, task)
        width = chunk_width(len(members), cost) if fused else 1
        starts = range(0, len(members), width)
        engine = pick_engine(len(starts), cost, settings)
        threaded = cost.is_heavy and not cost.has_processes
        threads = max(1, cores // side_by_side) if threaded else 1
        chunks += [Chunk(members[i : i + width], task, width, engine, threads) for i in starts]
    return chunks


def regroup(
    chunks: Sequence[Chunk], pending: Collection[Path], saved: Mapping[Path, Checkpoint]
) -> list[Chunk]:
    """The pending jobs, each in the place that it had or would have had. Jobs share a chunk again
    if their checkpoints are from the same position."""
    taken: Counter[tuple[str, int]] = Counter()
    regrouped: dict[tuple[str, int], Chunk] = {}
    for chunk in chunks:
        for slot, job in chunk.by_slot().items():
            if job.folder not in pending:
                continue
            place, position = Place(chunk.width, slot, chunk.engine, chunk.threads), None
            if checkpoint := saved.get(job.folder):
                place, position = Place(**checkpoint.header["place"]), checkpoint.header["position"]
            kind = repr((job.settings.structure(), replace(place, slot=0), position))
            key = (kind, taken[kind, place.slot])
            taken[kind, place.slot] += 1
            empty = Chunk((), chunk.task, place.width, place.engine, place.threads)
            joined = regrouped.get(key, empty)
            jobs, slots = (*joined.jobs, job), (*joined.slots, place.slot)
            regrouped[key] = replace(joined, jobs=jobs, slots=slots)
    return list(regrouped.values())
