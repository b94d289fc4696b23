"""Each member's first few TD errors, which `log.figures` prints beside a textbook's."""

import numpy as np

from rlrun.engine.runner import Call
from rlrun.training.entries import Update

COUNT = 5


class FirstDeltas:
    def __init__(self, alive: np.ndarray, learning: np.ndarray) -> None:
        self.alive, self.learning = alive, learning
        self.values = np.full((len(alive), COUNT), np.nan)

    def watch(self, calls: dict[str, Call], name: str, entry: Update) -> None:
        """Wraps the entry's call in `calls`, and unwraps it once it has nothing more to tell."""
        if "td_delta" not in entry.widths:
            return
        call, deltas, counted = calls[name], entry.reported("td_delta"), entry.counted("td_delta")

        def call_and_keep() -> None:
            call()
            real = np.isfinite(deltas) & counted
            for member in np.flatnonzero(self.learning).tolist():
                known = [*self.of(member), *deltas[member, real[member]]][:COUNT]
                self.values[member, : len(known)] = known
            if not np.isnan(self.values[self.alive]).any():
                calls[name] = call

        calls[name] = call_and_keep

    def of(self, member: int) -> list[float]:
        return self.values[member, ~np.isnan(self.values[member])].tolist()

    def state(self, member: int) -> dict[str, np.ndarray]:
        """A writable view, by its name in a checkpoint."""
        return {"pool.td_delta.first": self.values[member]}
