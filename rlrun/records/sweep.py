"""sweep.json: the jobs of a sweep, and what sets them apart."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rlrun.records.files import replacing

SWEEP_INDEX_FILE = "sweep.json"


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
        values = json.loads((root / SWEEP_INDEX_FILE).read_text(encoding="utf-8"))
        return cls(values["keys"], values["fused"], [Listed(**job) for job in values["jobs"]])
