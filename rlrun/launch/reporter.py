"""How a launch talks to whoever asked for it. Nothing in this package prints."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from rlrun.launch.workers import Listener


class Reporter(Protocol):
    def say(self, text: str) -> None:
        """One line for the user."""

    def progress(self, budgets: Mapping[Path, int]) -> AbstractContextManager["Listener"]:
        """Around the training of some jobs, each of which is to reach that many steps."""
