"""The terminal's reporter, in a process that rlrun has to itself."""

import gc
from collections.abc import Mapping
from pathlib import Path

from rlrun.terminal.progress import Display
from rlrun.terminal.reporter import TerminalReporter


class CommandReporter(TerminalReporter):
    def progress(self, budgets: Mapping[Path, int]) -> Display:
        # What start-up made is here to stay: collections, forks and exit need not visit it.
        gc.freeze()
        gc.enable()
        return super().progress(budgets)
