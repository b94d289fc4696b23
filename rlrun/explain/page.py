"""The two pages: a trace, and the words that say what it is and how far to trust it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlrun.algos.off_policy import OffPolicy
from rlrun.algos.policy_gradient import PolicyGradient
from rlrun.algos.trainer import Trainer
from rlrun.analysis.pages import render
from rlrun.explain import corridor, episode
from rlrun.explain.actions import MAX_COMPONENTS
from rlrun.policies.policy import Policy
from rlrun.records.summary import Summary
from rlrun.registry import trainer_class
from rlrun.settings import RunSettings
from rlrun.wording import counted

GENERATOR = "rlrun explain"
# What each replay method's target counts for the next state.
BOOTSTRAPS = {
    "dqn": "the target network's Q of the best next action",
    "ddpg": "the target critic's Q of the target actor's action",
    "td3": "the smaller of the target critics' Q of the target actor's action, without noise",
    "sac": "the smaller of the target critics' Q of the next action, plus its entropy bonus",
    "crossq": "the target critics' Q of the next action, combined by algo.pessimism, plus its"
    " entropy bonus",
}


@dataclass(frozen=True)
class Page:
    template: str
    title: str
    settings: RunSettings
    trace: dict[str, Any]
    outline: str  # what it holds, in a line
    facts: list[str]
    notes: list[str]
    warnings: list[str] = field(default_factory=list)
    learns_from_each_step: bool = False

    def html(self, folder: Path) -> str:
        terms = _terms(self.settings, self.learns_from_each_step)
        shown = {"generator": GENERATOR, "folder": folder, "terms": terms}
        notes = self.notes + (_value_notes(self.settings) if "delta" in self.trace["steps"] else [])
        values = vars(self) | shown | {"notes": notes}
        return render("rlrun.explain", f"{self.template}.html", values)


def training_page(folder: Path, settings: RunSettings, summary: Summary) -> Page:
    replay = corridor.replay(folder, settings, summary.steps)
    agreement, optimizer, network = replay.agreement, settings.optimizer, settings.network
    matched = (
        f"{counted(agreement.episodes, 'row')} of the run's episodes.csv and"
        f" {counted(agreement.points, 'logged mean')} of its TD errors"
    )
    notes = [
        "This is the run's own trainer, replayed from its config and seed; the page only shows what"
        f" it did. The replay matches {matched}."
    ]
    warnings = []
    if agreement.parts_at is not None:
        cause = (
            "A3C's workers race with one another, so no run can be repeated; here one trains alone."
            if settings.algo.fixed.get("workers", 1) > 1
            else "A sweep and the compiled engine round differently, which training amplifies;"
            " changed code, or a resume with other settings, also does this."
        )
        warnings.append(
            f"This replay is not the run: by step {agreement.parts_at:,} it differs from the run's"
            f" records. It is another training with the same settings. {cause}"
        )
    if summary.status == "diverged":
        warnings.append(f"This run diverged. {summary.error}")
    elif replay.steps < summary.steps:
        notes.append(f"It holds the first {replay.steps:,} of the run's {summary.steps:,} steps.")
    if settings.env.num_envs > 1:
        notes.append(
            f"The agent shown is the first of {settings.env.num_envs}, which all learn into the"
            " same values and policy."
        )
    alone = replay.learns_from_each_step
    if not alone:
        notes.append(
            "Each step is judged by the values at that moment. An update learns from many steps at"
            " once, so it need not follow the TD error of any one."
        )
    if _trainer(settings).has_traces:
        notes.append(
            "Eligibility traces pass each TD error back to the episode's earlier steps, so it also"
            " moves their cells."
        )
    facts = [
        _layers(network.hidden)
        + f", critic {_layers(network.critic_widths)}" * (network.critic_widths != network.hidden),
        f"{optimizer.name} at rate {optimizer.lr:g}"
        + f", critic {optimizer.critic_lr:g}" * (optimizer.critic_lr != optimizer.lr),
        f"gamma {settings.algo.scalars['gamma']:g}",
        f"seed {settings.seed}",
    ]
    outline = f"{counted(replay.steps, 'step')} replayed, matching {matched}"
    title = f"{settings.algo.name} learns the corridor"
    return Page("corridor", title, settings, replay.trace, outline, facts, notes, warnings, alone)


def episode_page(policy: Policy, which: str, seed: int, max_frames: int | None) -> Page:
    trace = episode.record(policy, seed, max_frames)
    steps, settings = trace["steps"], policy.settings
    notes = [
        f"This is the first episode of rlrun eval --seed {seed}{' --best' * (which == 'best')}. The"
        " policy always takes its best action, and nothing is learnt."
    ]
    warnings = []
    if "delta" not in steps:
        warnings.append(
            f"{settings.algo.name} does not say what it expects, so there are only actions and"
            " rewards. Give the trainer an appraise method: see docs/explain.md."
        )
    if trace["ending"] == "cut":
        warnings.append(f"The page holds only the episode's first {len(steps['reward']):,} steps.")
    if trace["stride"] > 1:
        notes.append(
            f"There is one frame for every {trace['stride']} steps; --frames sets how many."
        )
    if trace["hidden_components"]:
        notes.append(f"Only the action's first {MAX_COMPONENTS} components are shown.")
    facts = [f"the {which} policy, from step {policy.step:,}", f"episode seed {seed}"]
    outline = f"{counted(len(steps['reward']), 'step')}, return {steps['total'][-1]:.2f}"
    title = f"{settings.algo.name} plays {policy.spec.id}"
    return Page("episode", title, settings, trace, outline, facts, notes, warnings)


def _layers(widths: tuple[int, ...]) -> str:
    return f"hidden layers {list(widths)}" if widths else "one table entry per cell"


def _trainer(settings: RunSettings) -> type[Trainer]:
    return trainer_class(settings.algo.name, settings.algo.target)


def _scales_rewards(settings: RunSettings) -> bool:
    return settings.env.normalize_reward or settings.env.reward_scale != 1


def _terms(settings: RunSettings, alone: bool) -> dict[str, Any]:
    state_values = issubclass(_trainer(settings), PolicyGradient)
    greedy = issubclass(_trainer(settings), OffPolicy)
    return {
        "gamma": settings.algo.scalars["gamma"],
        "value": "V(s)" if state_values else "Q(s, a)",
        "reward": "scaled r" if _scales_rewards(settings) else "r",
        "bar": "V(s)" if state_values else "best Q(s, a)",
        "policy": "the best action; the agent also explores" if greedy else "chance of each move",
        "update": "So the update takes" if alone else "An update on many steps follows, and takes",
    }


def _value_notes(settings: RunSettings) -> list[str]:
    notes, algo = [], settings.algo
    if algo.target is None and algo.name in BOOTSTRAPS:
        notes.append(f"As in training, V(s\N{PRIME}) is {BOOTSTRAPS[algo.name]}.")
    if _scales_rewards(settings):
        notes.append("Rewards were scaled for training: r and all values are in the scaled units.")
    return notes
