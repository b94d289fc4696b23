"""Where chunks train: on this machine, or as the tasks of a Slurm array."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlrun.launch.host import Host
from rlrun.launch.slurm.settings import SlurmSettings
from rlrun.launch.workers import Listener, Stop, train_here, train_in_workers
from rlrun.records.lock import owner
from rlrun.records.summary import Summary
from rlrun.training.chunk import Chunk


@dataclass(frozen=True)
class Launcher:
    """Unless `fused`, each job has a chunk to itself, and they train one after another."""

    fused: bool
    slurm: SlurmSettings | None = None

    @property
    def host(self) -> Host | None:
        """None for this machine."""
        return self.slurm.host if self.slurm else None

    def train(self, chunks: Sequence[Chunk], listener: Listener, stop: Stop) -> dict[Path, Summary]:
        first = chunks[0].jobs[0]
        if self.slurm:
            from rlrun.launch.slurm.sending import train_in_slurm  # needs the extra

            return train_in_slurm(chunks, self.slurm, owner(first.folder), listener, stop)
        if self.fused:
            return train_in_workers(chunks, first.settings.workers, listener, stop)
        summaries = {}
        for chunk in chunks:
            if chunk.spec.is_stock or len(chunks) == 1:
                (summaries[chunk.jobs[0].folder],) = train_here(chunk, listener, stop)
            else:  # a user's env gets a process that no other job has changed
                summaries |= train_in_workers([chunk], 1, listener, stop)
        return summaries
