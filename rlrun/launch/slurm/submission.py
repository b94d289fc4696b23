"""The record of a job array in its sweep's folder, which outlives the command that sent it.

The folder's lock cannot stand for an array: it goes with that command, and a task that is still
in the queue holds none.
"""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rlrun.records.files import replacing
from rlrun.records.summary import Summary
from rlrun.settings import Job

SLURM_FOLDER = "slurm"
SETTINGS_FILE = Path(SLURM_FOLDER, "settings.json")  # of the latest submission
CLAIM_FILE = "claim.json"  # there for as long as the array may train in the sweep's folder


@dataclass(frozen=True)
class Submission:
    folder: Path  # for its script and logs
    tasks: list[list[Path]]  # the folders of each task's jobs

    @property
    def name(self) -> str:
        """Of the Slurm job. Unlike its id, it is known before sbatch runs, and is never reused."""
        return self.folder.name

    @property
    def claim(self) -> Path:
        return self.folder / CLAIM_FILE

    def log(self, task: int | str) -> Path:
        return self.folder / f"task-{task}.log"

    def notes(self, task: int) -> Path:
        """The lines that training has for the user."""
        return self.folder / f"task-{task}.notes"

    @classmethod
    def create(cls, root: Path, tasks: Sequence[Sequence[Path]]) -> Self:
        folder = root / SLURM_FOLDER / f"rlrun-{secrets.token_hex(5)}"
        folder.mkdir(parents=True)
        submission = cls(folder, [[job.resolve() for job in task] for task in tasks])
        with replacing(submission.claim, durable=True) as draft:
            draft.write_text(json.dumps(submission.tasks, default=str), encoding="utf-8")
        return submission

    @classmethod
    def claiming(cls, root: Path) -> Self | None:
        """The one that has not been seen to end."""
        for claim in (root / SLURM_FOLDER).glob(f"*/{CLAIM_FILE}"):
            tasks = json.loads(claim.read_text(encoding="utf-8"))
            return cls(claim.parent, [list(map(Path, task)) for task in tasks])
        return None


def standing(job: Job) -> Summary:
    return Summary.standing(job.folder, job.settings.seed)
