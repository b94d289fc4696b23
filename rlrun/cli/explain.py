"""`rlrun explain`: a page that steps through the corridor's training, or through an episode."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rlrun.cli.evaluate import playing, policy_parser
from rlrun.config import schema
from rlrun.errors import Refusal
from rlrun.settings import Range, Whole
from rlrun.terminal.console import say, warn

if TYPE_CHECKING:
    from rlrun.explain.page import Page

Frames = Annotated[int, Range(2, 10**4 + 1)]
DESCRIPTION = (
    "Write one offline page that steps through an episode of a run's policy, with its values, TD"
    " errors and actions. For the corridor it replays the training instead, unless --best, --seed"
    " or --frames asks for an episode."
)


def main(arguments: list[str]) -> int:
    parser = policy_parser("explain", DESCRIPTION)
    add = parser.add_argument
    add("--seed", metavar="S", help="picks the episode, as in rlrun eval")
    add("--out", metavar="FILE", type=Path, default="explain.html", help="by default %(default)s")
    add(
        "--frames", metavar="N", help="keep at most this many; by default size and time set a limit"
    )
    flags = parser.parse_args(arguments)
    flags.out = flags.out.expanduser()
    if flags.out.suffix.lower() not in (".html", ".htm"):
        raise Refusal(f"--out {flags.out} must end in .html.")
    if (page := playing(_write, flags)) is None:
        return 1
    for warning in page.warnings:
        warn(warning)
    say(f"{page.title}: {page.outline}.")
    say(f"Open {flags.out} ({flags.out.stat().st_size / 1e6:.1f} MB) in a browser.")
    return 0


def _write(flags: argparse.Namespace) -> "Page":
    from rlrun.explain.writing import write_page

    seed = schema.convert("--seed", flags.seed, Whole | None)
    frames = schema.convert("--frames", flags.frames, Frames | None)
    return write_page(flags.run, flags.out, warn, best=flags.best, seed=seed, frames=frames)
