"""The console that every command prints to."""

import sys

from rich.console import Console
from rich.table import Table

from rlrun.system.stdio import discard


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Training goes on when a reader such as `head` stops reading."""
        self.quiet = True
        discard(sys.stdout)


# Names, paths and errors come from users, so no text is ever read as markup.
console = _Console(markup=False, emoji=False, highlight=False)


def say(text: str = "") -> None:
    """Print without breaking lines, so that paths and commands can be copied."""
    console.print(text, soft_wrap=True)


def warn(text: str) -> None:
    print(f"rlrun: {text}", file=sys.stderr)


def show(table: Table) -> None:
    """Print a table; in a file or a pipe, each row stays on one line."""
    screen = console if console.is_terminal else _Console(markup=False, emoji=False, width=10_000)
    screen.print(table)
