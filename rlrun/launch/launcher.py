"""Training the planned jobs, as the task that a Hydra launcher is given."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from rlrun.cli.progress import Display
from rlrun.launch import workers
from rlrun.launch.grouping import make_chunks
from rlrun.launch.planning import Plan
from rlrun.launch.slurm.settings import SlurmSettings
from rlrun.records.lock import owner
from rlrun.records.summary import Summary
from rlrun.settings import Job
from rlrun.training.chunk import Chunk


class Training:
    """Jobs by number. Hydra's launchers call it once for each; the fused one asks for them all."""

    def __init__(
        self,
        jobs: Sequence[Job],
        chunks: Sequence[Chunk],
        stop: workers.Stop,
        slurm: SlurmSettings | None = None,
    ) -> None:
        self.jobs, self.chunks, self.stop, self.slurm = jobs, chunks, stop, slurm
        self.display = Display(jobs)
        # What start-up made is here to stay: collections, forks and exit need not visit it.
        gc.freeze()
        gc.enable()

    @classmethod
    def of_plans(
        cls,
        plans: Sequence[Plan],
        folders: Sequence[Path],
        fused: bool,
        stop: workers.Stop,
        slurm: SlurmSettings | None,
    ) -> Self:
        jobs = [
            Job(plan.settings, plan.resolved.config, folder)
            for plan, folder in zip(plans, folders, strict=True)
        ]
        host = slurm.host if slurm else None
        return cls(jobs, make_chunks(jobs, [plan.spec for plan in plans], fused, host), stop, slurm)

    def __call__(self, config: DictConfig) -> Summary:
        return self.here(HydraConfig.get().job.num)

    def here(self, number: int) -> Summary:
        """One job that has a chunk to itself, in this process. Of several jobs, those on a user's
        env each get a process of their own, which no other has changed."""
        (chunk,) = (chunk for chunk in self.chunks if chunk.jobs[0] is self.jobs[number])
        if len(self.jobs) > 1 and not chunk.spec.is_stock:
            (summary,) = workers.train_in_workers([chunk], 1, self.display, self.stop).values()
        else:
            (summary,) = workers.train_here(chunk, self.display, self.stop)
        return summary

    def in_workers(self) -> list[Summary]:
        """Processes on this machine, or else the tasks of a Slurm array."""
        if self.slurm:
            from rlrun.launch.slurm.sending import train_in_slurm  # needs the extra

            root = owner(self.jobs[0].folder)
            summaries = train_in_slurm(self.chunks, self.slurm, root, self.display, self.stop)
        else:
            limit = self.jobs[0].settings.workers
            summaries = workers.train_in_workers(self.chunks, limit, self.display, self.stop)
        return [summaries[job.folder] for job in self.jobs]
