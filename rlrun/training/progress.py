"""How a training loop talks to whoever started it."""

from pathlib import Path
from typing import Protocol


class ProgressReporter(Protocol):
    def progress(self, folder: Path, steps: int, mean_return: float | None) -> None:
        """Called for each job when training starts, and then about ten times a second."""

    def note(self, text: str) -> None:
        """One line for the user."""

    def should_stop(self) -> bool:
        """Whether the user has asked to end the run."""
