"""Lesson B on the corridor: where the values go, and which cell's policy turns right first."""

import numpy as np
import torch

from rlrun.envs.corridor import CELLS, EXIT, RIGHT, exact_values
from studies.lessons.inside import advance, started
from studies.lessons.intervals import mean, share
from studies.lessons.lab import SEEDS, Lab
from studies.lessons.page import band, picture, table

STEPS, GAMMA = 3000, 0.9  # the experiment's own
GAMMAS = (0.5, GAMMA, 0.99)
TURNED = 0.75  # chance of going right


def history() -> np.ndarray:
    """After each step, the chance of going right and the value: [2, gamma, seed, cell, step]."""
    gammas = ",".join(map(str, GAMMAS))
    tables = []
    with started(f"experiment=corridor algo.gamma={gammas} seed=range({SEEDS})") as routine:
        trainer = routine.learner.trainer
        cells = torch.eye(CELLS).expand(routine.learner.members, -1, -1)
        for _ in range(STEPS):
            advance(routine)
            with torch.no_grad():
                right = trainer.actor(cells).log_probs[..., 0, RIGHT].exp()
                tables.append(torch.stack([right, trainer.critic(cells)]))
    return torch.stack(tables, -1).unflatten(1, (len(GAMMAS), SEEDS)).numpy()


def study(lab: Lab) -> None:
    rights, values = history()
    right, value = rights[GAMMAS.index(GAMMA)], values[GAMMAS.index(GAMMA)]
    limit = exact_values(1.0, GAMMA)[0]
    own = np.mean([exact_values(chances, GAMMA)[0] for chances in right[..., -1]], 0)
    table(
        [
            "Distance",
            "Closed form",
            "Learnt value",
            "Exact for the learnt policy",
            "Chance of right",
        ],
        [
            (
                str(EXIT - cell),
                f"{limit[cell]:.3f}",
                mean(value[:, cell, -1], 3),
                f"{own[cell]:.3f}",
                mean(right[:, cell, -1], 3),
            )
            for cell in reversed(range(EXIT))
        ],
    )

    turned = rights[:, :, EXIT - 1 :: -1] > TURNED  # from the exit backwards
    turns = np.where(turned.any(-1), turned.argmax(-1) + 1, np.inf)
    table(
        ["gamma", "Beside the exit first", "Median step of the turn, at distance 1, 2, 3, 4"],
        [
            (
                str(gamma),
                share(steps.argmin(1) == 0),
                ", ".join(
                    f"{x:,.0f}" if x <= STEPS else f">{STEPS:,}" for x in np.median(steps, 0)
                ),
            )
            for gamma, steps in zip(GAMMAS, turns, strict=True)
        ],
    )

    x = np.arange(1, STEPS + 1)
    with picture("corridor", 3) as (left, middle, short):
        for cell in reversed(range(EXIT)):
            color = f"C{cell}"
            band(left, x, value[:, cell], color, None)
            left.axhline(limit[cell], color=color, linestyle=":")
            band(middle, x, right[:, cell], color, f"distance {EXIT - cell}")
            band(short, x, rights[0, :, cell], color, None)
        left.set(xlabel="step", title=f"value and closed form (dotted), gamma {GAMMA}")
        for panel, gamma in ((middle, GAMMA), (short, GAMMAS[0])):
            panel.set(xlabel="step", title=f"chance of right, gamma {gamma}", ylim=(0.4, 1))
