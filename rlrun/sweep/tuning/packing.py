"""Packs the jobs of a search's stage into chunks, as if they were a sweep."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rlrun.envs.interface import Task
from rlrun.records.checkpoint import Checkpoint
from rlrun.settings import Job, RunSettings
from rlrun.sweep.grouping import make_chunks, regroup
from rlrun.sweep.tuning.study import Request
from rlrun.training.chunk import Chunk


def pause_step(settings: RunSettings, stage: int) -> float:
    return math.ceil(settings.total_steps * stage / 100) if stage < 100 else math.inf


class Packer:
    def __init__(self, request: Request, structures: float) -> None:
        """`structures` is how many the search space holds; only jobs of one can share a chunk."""
        self.request, self.structures = request, structures

    def pack(
        self,
        jobs: Sequence[tuple[Job, Task]],
        stage: int,
        pending: Collection[Path],
        saved: Mapping[Path, Checkpoint],
    ) -> list[Chunk]:
        """Chunks that take the pending ones among a stage's jobs to its end.

        Each stage is packed anew, so that the jobs which go on spread over the cores and leave no
        empty slots. Places follow from all the stage's jobs, so an interruption changes none.
        """
        groups = defaultdict(list)
        for job, task in jobs:
            groups[job.settings.structure()].append((job, task))
        chunks = []
        for group in groups.values():
            # A sweep of one trial would be cut in two for more cores, which other trials use here.
            shape = self._shape(*group[0], max(len(group), min(len(jobs), 2 * self.request.seeds)))
            for start in range(0, len(group), shape.width):
                members = tuple(job for job, _ in group[start : start + shape.width])
                chunks.append(replace(shape, jobs=members, width=len(members)))
        moved = {
            job.folder: _moved(saved[job.folder], chunk.width, slot)
            for chunk in chunks
            for slot, job in chunk.by_slot().items()
            if job.folder in saved
        }
        return [
            replace(chunk, pause_at=pause_step(chunk.jobs[0].settings, stage))
            for chunk in regroup(chunks, pending, moved)
        ]

    def _shape(self, job: Job, task: Task, count: int) -> Chunk:
        """That of a sweep of `count` jobs. But the engine is chosen for the whole search, and the
        threads for a whole batch, since a graph is compiled for one number of them."""
        request = self.request

        def in_sweep(jobs: float) -> Chunk:
            return make_chunks([job] * math.ceil(jobs), [task] * math.ceil(jobs))[0]

        batch = min(request.batch, request.trials) * request.seeds
        whole = max(request.trials / self.structures, 1) * request.step_share * request.seeds
        search = in_sweep(whole)
        shape = replace(in_sweep(count), engine=search.engine, lacks_compiler=search.lacks_compiler)
        return replace(shape, threads=in_sweep(batch).threads)


def _moved(saved: Checkpoint, width: int, slot: int) -> Checkpoint:
    place = saved.header["place"] | {"width": width, "slot": slot}
    return replace(saved, header=saved.header | {"place": place})
