"""Names what went wrong in a run, from its records alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.errors import Refusal
from rlrun.records.curves import Curves
from rlrun.records.summary import Diagnosis, Summary

MIN_STEPS, MIN_EPISODES = 5000, 20


def diagnose(folder: Path, summary: Summary, config: Mapping[str, Any]) -> list[Diagnosis]:
    """Of a run in any state. `config` is nested, as in .hydra/config.yaml. Records that are
    missing, or too short to tell, give an empty list."""
    try:
        returns = Curves.read(folder).episodes["return"]
    except Refusal:
        return []
    if summary.steps < MIN_STEPS or len(returns) < MIN_EPISODES or summary.solved_at_step:
        return []
    first, *_, last = np.array_split(returns, 5)
    if last.mean() - first.mean() > first.std():
        return []
    evidence = f"The mean return went from {first.mean():.3g} to {last.mean():.3g}."
    return [Diagnosis("no learning", evidence, f"optimizer.lr={config['optimizer']['lr'] / 10:g}")]
