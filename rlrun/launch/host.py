"""The machine that jobs are planned for."""

from dataclasses import dataclass
from typing import Self

from rlrun.system import limits


@dataclass(frozen=True)
class Host:
    cores: int
    memory_bytes: int
    has_gpu: bool
    # Each Slurm task trains its chunks in turn, on a node whose GPU cannot be checked from here.
    is_remote: bool = False

    @classmethod
    def local(cls) -> Self:
        from rlrun.engine.cuda import has_gpu  # imports torch

        return cls(limits.available_cores(), limits.memory_bytes(), has_gpu())
