"""Packs the jobs of a search's stage into chunks, as if they were a sweep."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rlrun.envs.interface import EnvSpec
from rlrun.launch.grouping import checked_chunks, pick_shape, regroup
from rlrun.launch.host import Host
from rlrun.launch.jobs import Pending
from rlrun.records.checkpoint import Checkpoint
from rlrun.settings import Job, RunSettings
from rlrun.training.chunk import Chunk
from rlrun.tune.study import Request


def pause_step(settings: RunSettings, stage: int) -> float:
    return math.ceil(settings.total_steps * stage / 100) if stage < 100 else math.inf


class Packer:
    def __init__(self, request: Request, structures: float) -> None:
        """`structures` is how many the search space holds; only jobs of one can share a chunk."""
        self.request, self.structures = request, structures

    def pack(self, jobs: Sequence[tuple[Job, EnvSpec]], pending: Pending) -> list[Chunk]:
        """Chunks of the pending ones among a stage's jobs.

        Each stage is packed anew, so that the jobs which go on spread over the cores and leave no
        empty slots. Places follow from all the stage's jobs, so an interruption changes none.
        """
        groups, saved = defaultdict(list), pending.checkpoints
        for job, spec in jobs:
            groups[job.settings.structure()].append((job, spec))
        chunks, local = [], Host.local()
        for group in groups.values():
            # A sweep of one trial would be cut in two for more cores, which other trials use here.
            count = max(len(group), min(len(jobs), 2 * self.request.seeds))
            members, spec, host = [job for job, _ in group], group[0][1], local
            devices = {saved[j.folder].header.get("device") for j in members if j.folder in saved}
            if devices - {"cuda"}:  # `auto` keeps them on the CPU, so they need its widths
                host = replace(host, has_gpu=False)
            shape_on = partial(self._shape, members[0].settings, spec, count)
            chunks += [
                replace(chunk, width=len(chunk.jobs))
                for chunk in checked_chunks(members, shape_on, host)
            ]
        moved = {
            job.folder: _moved(saved[job.folder], chunk.width, slot)
            for chunk in chunks
            for slot, job in chunk.by_slot().items()
            if job.folder in saved
        }
        return regroup(chunks, pending.folders, moved, local)

    def _shape(self, settings: RunSettings, spec: EnvSpec, count: int, host: Host) -> Chunk:
        """That of a sweep of `count` jobs. But the engine is chosen for the whole search, and the
        threads for a whole batch, since a graph is compiled for one number of them."""
        request = self.request

        def in_sweep(jobs: float, host: Host) -> Chunk:
            return pick_shape(settings, spec, math.ceil(jobs), math.ceil(jobs), True, host)

        if (shape := in_sweep(count, host)).device != "cpu":
            return shape
        host = replace(host, has_gpu=False)
        batch = min(request.batch, request.trials) * request.seeds
        whole = max(request.trials / self.structures, 1) * request.step_share * request.seeds
        search = in_sweep(whole, host)
        shape = replace(shape, engine=search.engine, lacks_compiler=search.lacks_compiler)
        return replace(shape, threads=in_sweep(batch, host).threads)


def _moved(saved: Checkpoint, width: int, slot: int) -> Checkpoint:
    place = saved.header["place"] | {"width": width, "slot": slot}
    return replace(saved, header=saved.header | {"place": place})
