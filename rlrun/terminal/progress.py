"""Progress on the terminal: a bar, or a few plain lines when output goes elsewhere."""

import time
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from types import TracebackType
from typing import Self

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from rlrun.records.summary import Summary
from rlrun.terminal.console import console, say

BAR_PERIOD_SECONDS = 0.1
PLAIN_STAGES = 5


class Display:
    """The progress of some jobs, taken together."""

    def __init__(self, budgets: Mapping[Path, int], notes: set[str], brief: bool) -> None:
        """`notes` have been said already. If `brief`, a log gets no lines of progress."""
        self.budgets, self.notes = budgets, notes
        self.total = sum(self.budgets.values())
        self.steps = dict.fromkeys(self.budgets, 0)
        self.trained = 0
        self.seen: set[Path] = set()
        self.resumed = 0  # the steps that jobs had taken before this command
        self.skipped = 0  # the steps that jobs which ended early did not take
        self.returns: dict[Path, float] = {}  # of the jobs in training
        self.jobs_done = 0
        self.started: float | None = None
        self.drawn = 0.0
        self.lines = PLAIN_STAGES if brief else 0
        # No refreshing thread: it would compete with training, and workers are forked from here.
        self.bar = Progress(
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            auto_refresh=False,
            transient=True,
        )
        self.bar_task = self.bar.add_task("starting", total=self.total)

    def __enter__(self) -> Self:
        if console.is_interactive:
            self.bar.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if console.is_interactive:
            self.bar.stop()

    def progress(self, folder: Path, steps: int, mean_return: float | None) -> None:
        if self.started is None:
            self.started = time.monotonic()
        if folder not in self.seen:
            self.seen.add(folder)
            self.resumed += steps
        self._count(folder, steps)
        if mean_return is not None:
            self.returns[folder] = mean_return
        self._draw()

    def finished(self, folder: Path, summary: Summary) -> None:
        self._count(folder, summary.steps)
        self.skipped += self.budgets[folder] - summary.steps
        self.returns.pop(folder, None)
        self.jobs_done += 1

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.add(text)
            say(text)

    def _count(self, folder: Path, steps: int) -> None:
        self.trained += steps - self.steps[folder]
        self.steps[folder] = steps

    def _draw(self) -> None:
        now = time.monotonic()
        done = min(self.trained + self.skipped, self.total)
        if console.is_interactive:
            if now - self.drawn >= BAR_PERIOD_SECONDS:
                self.drawn = now
                status = self._status(now, done)
                self.bar.update(self.bar_task, completed=done, description=status, refresh=True)
        elif self.lines < (due := done * PLAIN_STAGES // self.total) < PLAIN_STAGES:
            self.lines = due
            say(f"{done / self.total:4.0%}  {self._status(now, done)}")

    def _status(self, now: float, done: int) -> str:
        assert self.started is not None
        many = len(self.budgets) > 1
        parts = [
            f"{self.jobs_done}/{len(self.budgets)} jobs" if many else f"{self.trained:,} steps"
        ]
        if self.returns:
            parts.append(f"return {fmean(self.returns.values()):.1f}")
        if self.trained > self.resumed and now > self.started:
            rate = (self.trained - self.resumed) / (now - self.started)
            left = timedelta(seconds=round(min((self.total - done) / rate, 1e9)))
            parts += [f"{rate:,.0f} steps/s", f"{left} left"]
        return "  ".join(parts)
