"""Prints what a launch or a search reports. A refusal need not wait for what results import."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rlrun.terminal.console import say
from rlrun.terminal.progress import Display

if TYPE_CHECKING:
    from optuna.trial import FrozenTrial

    from rlrun.launch.results import Launched
    from rlrun.tune.conclusion import Searched


class TerminalReporter:
    def __init__(self) -> None:
        self.is_brief = False  # in a log, the title of a search's stage is line enough
        self.notes: set[str] = set()  # each is said once

    def say(self, text: str) -> None:
        say(text)

    def progress(self, budgets: Mapping[Path, int]) -> Display:
        return Display(budgets, self.notes, self.is_brief)

    def begin_search(self, text: str) -> None:
        self.is_brief = True
        say(text)

    def show_batch(self, trials: Sequence["FrozenTrial"], keys: Sequence[str]) -> None:
        from rlrun.terminal.search import show_batch

        show_batch(trials, keys)

    def show_result(self, result: "Launched | Searched") -> None:
        from rlrun.launch.results import Launched
        from rlrun.terminal import summaries

        if not isinstance(result, Launched):
            from rlrun.terminal.search import show_search

            show_search(result)
        elif result.ranking:
            summaries.show_sweep(result.ranking, [*result.summaries.values()], result.folder)
        else:
            summaries.show_run(result.summaries[result.folder], result.folder)
