"""Lesson A: are REINFORCE's gradient norms in the thousands, where actor-critic's are near 2?"""

import numpy as np

from studies.lessons.intervals import mean
from studies.lessons.lab import Lab
from studies.lessons.page import picture, table

ONE_STEP = "experiment=td0_cartpole"
REINFORCE = f"{ONE_STEP} algo=reinforce algo.standardize=false algo.reduction=sum"
LENGTHS = [(1, 24), (25, 49), (50, 99), (100, 199), (200, 500)]


def study(lab: Lab) -> None:
    arms = {
        "actor-critic, 500 steps": lab.sweep("one-step", ONE_STEP),
        "REINFORCE, 500 steps": lab.sweep("raw-reinforce", REINFORCE),
        "REINFORCE, 200 episodes": (
            long := lab.sweep("raw-reinforce-long", f"{REINFORCE} total_steps=1e5 max_episodes=200")
        ),
    }
    norms = {
        name: [run.summary.figures.mean_actor_grad_norm for run in runs]
        for name, runs in arms.items()
    }
    table(["Run", "Mean actor gradient norm"], [(name, mean(x, 1)) for name, x in norms.items()])

    norm = np.concatenate([run.curves["grad_norm/actor"].values for run in long])
    length = np.concatenate([run.curves.episodes["length"] for run in long])
    rows = []
    for low, high in LENGTHS:
        chosen = norm[(low <= length) & (length <= high)]
        figures = (f"{len(chosen):,}", f"{np.median(chosen):,.0f}", f"{(chosen > 1000).mean():.0%}")
        rows.append((f"{low} to {high}", *figures))
    table(["Episode length", "Updates", "Median norm", "Above 1,000"], rows)

    with picture("norms", 1) as (panel,):
        panel.loglog(length, norm, ".", markersize=2, alpha=0.4, label="REINFORCE, one update")
        one_step = np.mean(norms["actor-critic, 500 steps"])
        panel.axhline(one_step, color="C1", label="one-step actor-critic, mean")
        panel.set(xlabel="episode length", ylabel="actor gradient norm")
