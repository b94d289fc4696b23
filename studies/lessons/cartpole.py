"""Lesson B on CartPole: what a critic gains over REINFORCE, and what makes a policy collapse."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from studies.lessons.intervals import mean, median, share
from studies.lessons.lab import Lab, Run
from studies.lessons.page import learning_curves, picture, table

MAX_EPISODES = 1000
CRITIC = ("critic", "experiment=advantage_cartpole")
REINFORCE = "experiment=reinforce_cartpole"
# Always pushing one way lasts 8 to 11 steps, and random play about 22.
COLLAPSED_LENGTH, COLLAPSED_EPISODES = 12, 50
REPORTED_COLLAPSE_EPISODE = 850


def reinforce_at(lab: Lab, lr: float) -> list[Run]:
    return lab.sweep(f"reinforce-{lr}", f"{REINFORCE} optimizer.lr={lr}")


def solved_at(runs: Sequence[Run]) -> np.ndarray:
    return np.array([run.summary.solved_at_episode or math.inf for run in runs])


def solving_cells(runs: Sequence[Run]) -> tuple[str, str]:
    return share(np.isfinite(solved_at(runs))), median(solved_at(runs), MAX_EPISODES)


def spreads(runs: Sequence[Run]) -> np.ndarray:
    """The deviation of episode length over episodes 201 to 400, [2, seed]: as it is, and from one
    episode to the next, which leaves out the rise that learning brings."""
    middle = np.array([run.returns[200:400] for run in runs])  # a return is the episode's length
    return np.stack([middle.std(1, ddof=1), np.diff(middle).std(1, ddof=1) / math.sqrt(2)])


def baseline(lab: Lab) -> None:
    critic, reinforce = lab.sweep(*CRITIC), lab.sweep("reinforce", REINFORCE)
    arms = {"critic, rate 0.002": critic, "REINFORCE, 0.002": reinforce} | {
        f"REINFORCE, {lr}": reinforce_at(lab, lr) for lr in (0.001, 0.01)
    }
    table(
        ["Actor", "Solved", "Median episode", "Deviation of length", "From episode to episode"],
        [(name, *solving_cells(runs), *map(mean, spreads(runs))) for name, runs in arms.items()],
    )
    steps = [run.summary.steps for run in critic]
    test = stats.mannwhitneyu(solved_at(critic), solved_at(reinforce))
    print(f"\nThe critic's runs end at episodes {solved_at(critic).min():.0f} to", end=" ")
    print(f"{solved_at(critic).max():.0f}, steps {min(steps):,} to {max(steps):,}.")
    print(f"Against REINFORCE at 0.002, Mann-Whitney's p is {test.pvalue:.1g}.")
    gaps = map(mean, spreads(reinforce) - spreads(critic))
    print(f"REINFORCE's two deviations minus the critic's, seed by seed: {', '.join(gaps)}.")

    with picture("baseline", 3) as (*panels, solved):
        for index, (name, runs) in enumerate(arms.items()):
            color = f"C{index}"
            episodes = np.arange(400, MAX_EPISODES + 1)
            counts = (solved_at(runs)[:, np.newaxis] <= episodes).sum(0)
            solved.step(episodes, counts, color=color, label=name)
            if index < len(panels):
                learning_curves(panels[index], runs, "episode", 50, color)
                panels[index].set(title=name, xlim=(0, MAX_EPISODES), ylim=(0, 510))
        solved.set(xlabel="episode", title="seeds solved", yticks=range(0, 21, 5), ylim=(-0.5, 33))


def collapsed(run: Run, episode: int) -> bool:
    """A run that was solved before this episode is judged by its last ones."""
    return run.returns[:episode][-COLLAPSED_EPISODES:].mean() < COLLAPSED_LENGTH


def collapse(lab: Lab) -> None:
    arms = {
        "0.002, standardised": lab.sweep(*CRITIC),
        "0.002, raw": lab.sweep("critic-raw", f"{CRITIC[1]} algo.standardize=false"),
        "0.01, standardised": lab.sweep(
            "collapse-standardised", "experiment=collapse algo.standardize=true"
        ),
        "0.01, raw": lab.sweep("collapse", "experiment=collapse"),
    }
    ends = (REPORTED_COLLAPSE_EPISODE, MAX_EPISODES)
    rows = []
    for name, runs in (arms | {"0.01, REINFORCE": reinforce_at(lab, 0.01)}).items():
        shares = [share([collapsed(run, end) for run in runs]) for end in ends]
        rows.append((name, *shares, *solving_cells(runs)))
    table(["Actor", *(f"Collapsed at {n:,}" for n in ends), "Solved", "Median episode"], rows)
    with picture("collapse", len(arms), same_scale=True) as panels:
        for panel, (name, runs) in zip(panels, arms.items(), strict=True):
            learning_curves(panel, runs, "episode", COLLAPSED_EPISODES)
            if lost := [run for run in runs if collapsed(run, MAX_EPISODES)]:
                learning_curves(panel, lost, "episode", COLLAPSED_EPISODES, "C3")
            panel.set(title=f"actor's rate {name}", xlim=(0, MAX_EPISODES))
