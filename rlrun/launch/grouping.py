"""Cuts jobs into chunks, and picks each chunk's engine and device.

None of it depends on what is cached, and widths do not depend on the number of workers: these
choices affect rounding, and a command should give the same bits every time.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rlrun.engine.compiler import find_compiler
from rlrun.engine.runner import Engine
from rlrun.envs.interface import EnvSpec
from rlrun.errors import Refusal
from rlrun.launch.cost import COMPILED_SHARE, GPU_START, TYPICAL_CORES, Cost
from rlrun.launch.host import Host
from rlrun.records.checkpoint import Checkpoint
from rlrun.settings import Job, RunSettings
from rlrun.training import memory
from rlrun.training.checkpoints import Place
from rlrun.training.chunk import Chunk, Device

# The most members in a chunk, and the most memory for their weights and experience.
MAX_WIDTH = {"cpu": 8, "cuda": 256}
CHUNK_BYTES = {"cpu": 2**30, "cuda": 2**31}
USEFUL_THREADS = 8  # for one run
GPU_MARGIN = 2  # by which a GPU must be expected to win
WIDE_LAYER = 256  # units, from which `auto` considers a GPU


def chunk_width(jobs: int, cost: Cost, spec: EnvSpec, device: Device, host: Host) -> int:
    """Wide where members can share the overhead of a call, and 1 where there is little to share or
    their envs might share state."""
    if cost.has_processes or not spec.is_stock or (cost.is_heavy and device == "cpu"):
        return 1
    room = memory.room_for_chunk(host.memory_bytes, host.is_remote)
    fitting = min(CHUNK_BYTES[device] // cost.chunk_bytes, room // cost.member_bytes)
    chunks = math.ceil(jobs / max(1, min(MAX_WIDTH[device], fitting)))
    if device == "cpu":
        chunks += chunks % 2  # an even number keeps at least two cores busy
    return math.ceil(jobs / chunks)


def pick_device(jobs: int, cost: Cost, settings: RunSettings, spec: EnvSpec, host: Host) -> Device:
    if settings.device != "auto":
        return settings.device
    # The GPU's costs are guesses, so it is considered only where GPUs are known to win.
    suits = spec.is_image or settings.network.widest_layer >= WIDE_LAYER
    if not (host.has_gpu and suits and cost.is_heavy) or cost.has_processes:
        return "cpu"
    chunks = math.ceil(jobs / chunk_width(jobs, cost, spec, "cuda", host))
    on_cpu = jobs * cost.arithmetic_seconds / min(host.cores, jobs * USEFUL_THREADS)
    return "cuda" if on_cpu > GPU_MARGIN * chunks * cost.gpu_seconds + GPU_START else "cpu"


def pick_engine(
    in_turn: int, width: int, cost: Cost, settings: RunSettings, device: Device
) -> Engine:
    """One compile serves all the chunks, of which `in_turn` train one after another."""
    if settings.engine != "auto":
        return settings.engine
    if device == "cuda":  # capturing takes a moment, and needs no compiler
        return "compiled"
    arithmetic = width * cost.arithmetic_seconds * (1 - COMPILED_SHARE)
    saved = in_turn * (cost.overhead_seconds + arithmetic)
    return "compiled" if saved > cost.compile_seconds else "eager"


def pick_shape(
    settings: RunSettings, spec: EnvSpec, jobs: int, at_once: int, fused: bool, host: Host
) -> Chunk:
    """An empty chunk for `jobs` of one structure, in a sweep that has `at_once` ready to train."""
    cost = Cost.estimate(settings, spec)
    device = pick_device(jobs if fused else 1, cost, settings, spec, host)
    width = chunk_width(jobs, cost, spec, device, host) if fused else 1
    in_turn = math.ceil(jobs / width / (1 if spec.one_at_a_time else TYPICAL_CORES))
    engine = pick_engine(in_turn, width, cost, settings, device)
    shape = Chunk((), spec, width, engine, device=device, member_bytes=cost.member_bytes)
    if cost.is_heavy and not cost.has_processes:
        alone = not fused or host.is_remote or spec.one_at_a_time
        wanted = 1 if alone else min(settings.workers or host.cores, at_once)
        side_by_side = memory.workers_that_fit([shape] * wanted, host.memory_bytes)
        shape = replace(shape, threads=max(1, host.cores // side_by_side))
    if (settings.engine, engine, device) == ("auto", "compiled", "cpu") and not find_compiler():
        shape = replace(shape, engine="eager", lacks_compiler=True)
    return shape


def checked_chunks(
    jobs: Sequence[Job], shape_on: Callable[[Host], Chunk], host: Host
) -> list[Chunk]:
    """Jobs of one structure in the host's shape, or in the CPU's if its GPU fails the check."""
    shape = shape_on(host)
    if host.has_gpu and (why := gpu_failure(replace(shape, jobs=(*jobs[: shape.width],)), host)):
        shape = replace(shape_on(replace(host, has_gpu=False)), gpu_failure=why)
    starts = range(0, len(jobs), shape.width)
    return [replace(shape, jobs=(*jobs[start : start + shape.width],)) for start in starts]


def gpu_failure(chunk: Chunk, host: Host) -> str:
    """Why a chunk that `auto` planned for the GPU cannot have it. A typed device is refused."""
    if chunk.device == "cpu":
        return ""
    if not host.has_gpu:
        why = "torch sees no GPU"
    elif host.is_remote:
        return ""
    else:
        from rlrun.training.gpu_check import checks  # most commands never need it

        why = (failure := checks.failure(chunk)) and f"the GPU failed its check: {failure}"
    if why and chunk.jobs[0].settings.device != "auto":
        raise Refusal(f"device=cuda cannot be used, as {why}. Use device=cpu.")
    return why


def make_chunks(
    jobs: Sequence[Job], specs: Sequence[EnvSpec], fused: bool = True, host: Host | None = None
) -> list[Chunk]:
    """Unless `fused`, each job has a chunk to itself, and they train one after another. The host
    is this machine, unless another is given."""
    host = host or Host.local()
    groups: defaultdict[str, list[tuple[Job, EnvSpec]]] = defaultdict(list)
    for job, spec in zip(jobs, specs, strict=True):
        groups[job.settings.structure()].append((job, spec))
    chunks = []
    for group in groups.values():
        first, spec = group[0]
        shape_on = partial(pick_shape, first.settings, spec, len(group), len(jobs), fused)
        chunks += checked_chunks([job for job, _ in group], shape_on, host)
    return chunks


def refuse_failing_gpu(runs: Iterable[tuple[RunSettings, EnvSpec]], fused: bool) -> None:
    """For runs that name the GPU, before they have folders. Planning reuses the check."""
    if typed := [(Job(each, {}, Path()), spec) for each, spec in runs if each.device == "cuda"]:
        make_chunks([job for job, _ in typed], [spec for _, spec in typed], fused)


def regroup(
    chunks: Sequence[Chunk],
    pending: Collection[Path],
    saved: Mapping[Path, Checkpoint],
    host: Host | None = None,
) -> list[Chunk]:
    """The pending jobs, each in the place that it had or would have had. Jobs share a chunk again
    if their checkpoints are from the same position, and their envs cannot share state."""
    host = host or Host.local()
    taken: Counter[tuple[str, int]] = Counter()
    regrouped: dict[tuple[str, int], Chunk] = {}
    for chunk in chunks:
        for slot, job in chunk.by_slot().items():
            if job.folder not in pending:
                continue
            checkpoint = saved.get(job.folder)
            alone = _as_saved(replace(chunk, jobs=(job,), slots=(slot,)), checkpoint)
            (slot,), position = alone.slots, checkpoint and checkpoint.header["position"]
            shape = (alone.width, alone.engine, alone.threads, alone.device)
            apart = None if chunk.spec.is_stock else job.folder
            kind = repr((job.settings.structure(), shape, position, apart))
            key = (kind, taken[kind, slot])
            taken[kind, slot] += 1
            if joined := regrouped.get(key):
                alone = replace(joined, jobs=(*joined.jobs, job), slots=(*joined.slots, slot))
            regrouped[key] = alone
    return [part for chunk in regrouped.values() for part in _on_usable_device(chunk, host)]


def _as_saved(planned: Chunk, checkpoint: Checkpoint | None) -> Chunk:
    """Of one job. If it is told to change its device, the old place would not suit the new one."""
    if not checkpoint:
        return planned
    device: Device = checkpoint.header.get("device") or "cpu"
    if planned.jobs[0].settings.device not in ("auto", device):
        return planned
    place = Place(**checkpoint.header["place"])
    planned = replace(planned, width=place.width, slots=(place.slot,), device=device)
    return replace(planned, engine=place.engine, threads=place.threads, gpu_failure="")


def _on_usable_device(chunk: Chunk, host: Host) -> list[Chunk]:
    if not (why := gpu_failure(chunk, host)):
        return [chunk]
    specs = [chunk.spec] * len(chunk.jobs)
    parts = make_chunks(chunk.jobs, specs, host=replace(host, has_gpu=False))
    return [replace(part, gpu_failure=why) for part in parts]
