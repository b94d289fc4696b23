"""`rlrun explain`: a page that steps through the corridor's training, or through an episode."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rlrun.cli.evaluate import origin, playing, policy_parser
from rlrun.cli.terminal import say
from rlrun.config import schema
from rlrun.config.saved import open_run
from rlrun.errors import Refusal
from rlrun.output import drafting, own_text
from rlrun.records.summary import Summary
from rlrun.settings import Range, Whole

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
        print(f"rlrun: {warning}", file=sys.stderr)
    say(f"{page.title}: {page.outline}.")
    say(f"Open {flags.out} ({flags.out.stat().st_size / 1e6:.1f} MB) in a browser.")
    return 0


def _write(flags: argparse.Namespace) -> "Page":
    from rlrun.explain.corridor import can_replay
    from rlrun.explain.page import GENERATOR, episode_page, training_page
    from rlrun.policies import scoring
    from rlrun.policies.policy import Policy

    seed = schema.convert("--seed", flags.seed, Whole | None)
    frames = schema.convert("--frames", flags.frames, Frames | None)
    run = open_run(flags.run)
    which, _ = origin(run.folder, flags.best)
    with drafting(flags.out) as draft:
        own_text(flags.out, GENERATOR)
        if seed is None and frames is None and not flags.best and can_replay(run.settings):
            summary = Summary.read(run.folder)
            if not summary.steps:
                raise Refusal(f"{run.folder} has made no steps yet. Train it with rlrun resume.")
            page = training_page(run.folder, run.settings, summary)
        else:
            policy = Policy.load(run.folder, run.settings, flags.best)
            seed = scoring.unseen_seed(run.settings) if seed is None else seed
            page = episode_page(scoring.moved(policy, run.settings.env), which, seed, frames)
        draft.write_text(page.html(run.folder), encoding="utf-8", errors="replace")
    return page
