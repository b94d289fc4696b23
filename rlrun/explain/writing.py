"""Chooses the page for a run, and writes it."""

from pathlib import Path

from rlrun.config.saved import open_run
from rlrun.errors import Refusal
from rlrun.explain.corridor import can_replay
from rlrun.explain.page import GENERATOR, Page, episode_page, training_page
from rlrun.output import drafting, own_text
from rlrun.policies import scoring
from rlrun.policies.evaluation import Warn, origin
from rlrun.policies.policy import Policy
from rlrun.records.summary import Summary


def write_page(
    folder: Path, out: Path, warn: Warn, *, best: bool, seed: int | None, frames: int | None
) -> Page:
    """Of the corridor's training, unless an option asks for an episode."""
    run = open_run(folder)
    which, _ = origin(run.folder, best, warn)
    with drafting(out) as draft:
        own_text(out, GENERATOR)
        if seed is None and frames is None and not best and can_replay(run.settings):
            summary = Summary.read(run.folder)
            if not summary.steps:
                raise Refusal(f"{run.folder} has made no steps yet. Train it with rlrun resume.")
            page = training_page(run.folder, run.settings, summary)
        else:
            policy = Policy.load(run.folder, run.settings, best)
            seed = scoring.unseen_seed(run.settings) if seed is None else seed
            page = episode_page(scoring.moved(policy, run.settings.env), which, seed, frames)
        draft.write_text(page.html(run.folder), encoding="utf-8", errors="replace")
    return page
