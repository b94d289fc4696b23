"""sweep.json: the jobs of a sweep or a search, and what sets them apart."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rlrun.records.files import replacing

SWEEP_INDEX_FILE = "sweep.json"
STUDY_FILE = "study.db"  # of a search, whose index lists its trials' jobs
CONFIRMATION_PREFIX = "best_of_"  # of the folder in which a search trains its winner again


def confirming_search(run: Path) -> Path | None:
    """The search's folder, if that run is one of its confirmation."""
    root = run.parent.parent
    is_confirmation = run.parent.name.startswith(CONFIRMATION_PREFIX)
    return root if is_confirmation and (root / STUDY_FILE).is_file() else None


def env_name(values: Mapping[str, Any]) -> str:
    """From a run's config, by dotted key. It tells apart envs whose returns cannot be compared."""
    details = dict(values["env.kwargs"])
    if limit := values["env.max_episode_steps"]:
        details["max_episode_steps"] = limit
    text = ", ".join(f"{name}={value}" for name, value in sorted(details.items()))
    return values["env.id"] + (text and f" ({text})")


@dataclass(frozen=True)
class Listed:
    """One job. Jobs with equal `env` and `labels` differ only in seed."""

    folder: str  # within the sweep's
    env: str
    labels: dict[str, str]  # the swept values, by key
    command: str  # trains that configuration again


@dataclass(frozen=True)
class SweepIndex:
    keys: list[str]  # that were swept, without the seed
    fused: bool
    jobs: list[Listed]

    def write(self, root: Path) -> None:
        with replacing(root / SWEEP_INDEX_FILE) as draft:
            draft.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, root: Path) -> "SweepIndex":
        """Raises OSError if it cannot be read, and ValueError if it is damaged in any way."""
        values = json.loads((root / SWEEP_INDEX_FILE).read_text(encoding="utf-8"))
        try:
            return cls(values["keys"], values["fused"], [Listed(**job) for job in values["jobs"]])
        except (KeyError, TypeError):
            raise ValueError(f"{root / SWEEP_INDEX_FILE} is not a sweep's index") from None
