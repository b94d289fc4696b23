"""Cuts jobs into chunks, and picks each chunk's engine and device.

None of it depends on what is cached, and widths do not depend on the number of workers: these
choices affect rounding, and a command should give the same bits every time.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rlrun.engine.compiler import find_compiler
from rlrun.engine.cuda import has_gpu
from rlrun.engine.runner import Engine
from rlrun.envs.interface import Task
from rlrun.processes import available_cores
from rlrun.records.checkpoint import Checkpoint
from rlrun.settings import Job, RunSettings
from rlrun.sweep.cost import COMPILED_SHARE, GPU_START, TYPICAL_CORES, Cost
from rlrun.training.checkpoints import Place
from rlrun.training.chunk import Chunk, Device

# The most members in a chunk, and the most memory for their weights and experience.
MAX_WIDTH = {"cpu": 8, "cuda": 256}
CHUNK_BYTES = {"cpu": 2**30, "cuda": 2**31}
USEFUL_THREADS = 8  # for one run
GPU_MARGIN = 2  # by which a GPU must be expected to win


def chunk_width(jobs: int, cost: Cost, device: Device) -> int:
    """Wide where members can share the overhead of a call, and 1 where there is little to share."""
    if cost.has_processes or (cost.is_heavy and device == "cpu"):
        return 1
    widest = max(1, min(MAX_WIDTH[device], CHUNK_BYTES[device] // cost.chunk_bytes))
    chunks = math.ceil(jobs / widest)
    if device == "cpu":
        chunks += chunks % 2  # an even number keeps at least two cores busy
    return math.ceil(jobs / chunks)


def pick_device(jobs: int, cost: Cost, settings: RunSettings, task: Task, gpu: bool) -> Device:
    if settings.device != "auto":
        return settings.device
    # A GPU's chunk steps all its envs on one core, which only kernels or much arithmetic repay.
    if not gpu or cost.has_processes or not (task.has_kernel or cost.is_heavy):
        return "cpu"
    chunks = math.ceil(jobs / chunk_width(jobs, cost, "cuda"))
    cores = min(available_cores(), jobs * (USEFUL_THREADS if cost.is_heavy else 1))
    on_cpu = jobs * cost.arithmetic_seconds / cores
    return "cuda" if on_cpu > GPU_MARGIN * chunks * cost.gpu_seconds + GPU_START else "cpu"


def pick_engine(jobs: int, width: int, cost: Cost, settings: RunSettings, device: Device) -> Engine:
    if settings.engine != "auto":
        return settings.engine
    if device == "cuda":  # capturing takes a moment, and needs no compiler
        return "compiled"
    in_turn = math.ceil(jobs / width / TYPICAL_CORES)
    arithmetic = width * cost.arithmetic_seconds * (1 - COMPILED_SHARE)
    saved = in_turn * (cost.overhead_seconds + arithmetic)
    return "compiled" if saved > cost.compile_seconds else "eager"


def make_chunks(
    jobs: Sequence[Job], tasks: Sequence[Task], fused: bool = True, gpu: bool | None = None
) -> list[Chunk]:
    """Unless `fused`, each job has a chunk to itself, and they train one after another. `gpu` says
    whether they will have one, if they are to train on another machine."""
    gpu = has_gpu() if gpu is None else gpu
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
        device = pick_device(len(members) if fused else 1, cost, settings, task, gpu)
        width = chunk_width(len(members), cost, device) if fused else 1
        engine = pick_engine(len(members), width, cost, settings, device)
        threaded = cost.is_heavy and not cost.has_processes
        threads = max(1, cores // side_by_side) if threaded else 1
        shape = Chunk((), task, width, engine, threads, device=device)
        if (settings.engine, engine, device) == ("auto", "compiled", "cpu") and not find_compiler():
            shape = replace(shape, engine="eager", lacks_compiler=True)
        chunks += [replace(shape, jobs=members[i : i + width]) for i in range(0, len(group), width)]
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
            device = chunk.device
            if checkpoint := saved.get(job.folder):
                place, position = Place(**checkpoint.header["place"]), checkpoint.header["position"]
                if job.settings.device == "auto":
                    stays = checkpoint.header.get("device") == "cuda"
                    device = "cuda" if stays and (device == "cuda" or has_gpu()) else "cpu"
            kind = repr((job.settings.structure(), replace(place, slot=0), position, device))
            key = (kind, taken[kind, place.slot])
            taken[kind, place.slot] += 1
            empty = Chunk((), chunk.task, place.width, place.engine, place.threads, device=device)
            joined = regrouped.get(key, replace(empty, lacks_compiler=chunk.lacks_compiler))
            jobs, slots = (*joined.jobs, job), (*joined.slots, place.slot)
            regrouped[key] = replace(joined, jobs=jobs, slots=slots)
    return list(regrouped.values())
