"""Jobs that train together."""

import math
from dataclasses import dataclass
from typing import Literal

from rlrun.engine.runner import Engine
from rlrun.envs.interface import EnvSpec
from rlrun.settings import Job, RunSettings

Device = Literal["cpu", "cuda"]


@dataclass(frozen=True)
class Chunk:
    """Jobs of one structure, each a member in a slot of its own. Other slots are padding."""

    jobs: tuple[Job, ...]
    spec: EnvSpec
    width: int
    engine: Engine
    threads: int = 1
    slots: tuple[int, ...] = ()  # of each job; by default the first ones
    pause_at: float = math.inf  # steps at which a member is evaluated, saved and interrupted
    device: Device = "cpu"
    lacks_compiler: bool = False  # `engine=auto` would have compiled with one
    gpu_failure: str = ""  # why it is on the CPU, although `device=auto` would have taken a GPU
    member_bytes: int = 0  # the memory that each slot is expected to need

    def by_slot(self) -> dict[int, Job]:
        return dict(zip(self.slots or range(len(self.jobs)), self.jobs, strict=True))

    def members(self) -> list[RunSettings]:
        """The settings for each slot. Padding borrows a job's and never steps an env."""
        jobs = self.by_slot()
        return [jobs.get(slot, self.jobs[-1]).settings for slot in range(self.width)]
