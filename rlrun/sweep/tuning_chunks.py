"""Packs a search's jobs into chunks whose shapes never change, so that nothing compiles twice."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rlrun.envs.interface import Task
from rlrun.records.checkpoint import Checkpoint
from rlrun.settings import Job, RunSettings
from rlrun.sweep.grouping import make_chunks, regroup
from rlrun.sweep.tuning import Request
from rlrun.training.chunk import Chunk


def pause_step(settings: RunSettings, stage: int) -> float:
    return math.ceil(settings.total_steps * stage / 100) if stage < 100 else math.inf


class Packer:
    def __init__(self, request: Request, structures: float) -> None:
        """`structures` is how many the search space holds; only jobs of one can share a chunk."""
        self.request, self.structures = request, structures
        self.shapes: dict[str, Chunk] = {}

    def pack(
        self,
        jobs: Sequence[tuple[Job, Task]],
        stage: int,
        pending: Collection[Path],
        saved: Mapping[Path, Checkpoint],
    ) -> list[Chunk]:
        """Chunks that take the pending ones among a stage's jobs to its end.

        Jobs move up into the slots of those that were stopped, as an empty slot costs as much
        arithmetic as a full one. Slots follow from all the jobs, so an interruption changes none.
        """
        groups = defaultdict(list)
        for job, task in jobs:
            groups[job.settings.structure()].append((job, task))
        chunks = []
        for structure, group in groups.items():
            if structure not in self.shapes:
                self.shapes[structure] = self._shape(*group[0])
            shape, members = self.shapes[structure], tuple(job for job, _ in group)
            starts = range(0, len(members), shape.width)
            chunks += [replace(shape, jobs=members[i : i + shape.width]) for i in starts]
        moved = {
            job.folder: _in_slot(saved[job.folder], slot)
            for chunk in chunks
            for slot, job in chunk.by_slot().items()
            if job.folder in saved
        }
        return [
            replace(chunk, pause_at=pause_step(chunk.jobs[0].settings, stage))
            for chunk in regroup(chunks, pending, moved)
        ]

    def _shape(self, job: Job, task: Task) -> Chunk:
        """The width and threads of a sweep as large as a batch; the engine of the whole search."""
        request = self.request

        def in_sweep(trials: float) -> Chunk:
            jobs = math.ceil(trials * request.seeds)
            return make_chunks([job] * jobs, [task] * jobs)[0]

        batch = min(request.batch, request.trials)
        # A sweep of one trial would be cut in two to use more cores. Here, other trials use them.
        alike = max(batch / self.structures, min(batch, 2))
        whole = max(request.trials / self.structures, 1) * request.step_share
        return replace(
            in_sweep(alike), engine=in_sweep(whole).engine, threads=in_sweep(batch).threads
        )


def _in_slot(saved: Checkpoint, slot: int) -> Checkpoint:
    return replace(saved, header=saved.header | {"place": saved.header["place"] | {"slot": slot}})
