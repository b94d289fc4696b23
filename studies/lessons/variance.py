"""Lesson B: do more envs in an update lower the variance of A2C's gradient?"""

import numpy as np
import torch

from studies.lessons.inside import advance, started
from studies.lessons.intervals import mean, mean_interval
from studies.lessons.lab import LONG_SEEDS, SEEDS, Lab
from studies.lessons.page import picture, table

ENV_COUNTS = (1, 3, 9, 27)
# All copies begin an episode together. The first updates let them drift apart.
SKIPPED_UPDATES, UPDATES = 20, 60
# At rate 0 the weights stay as they were drawn, which depends on the seed and not on the env count.
FROZEN = "optimizer=sgd optimizer.lr=0"
TASKS = {
    "CartPole": ("algo=a2c env=cartpole preset=null algo.rollout_steps=32", SEEDS),
    "randomised lander": ("experiment=lander_randomized", LONG_SEEDS),
}


def gradient_variance(overrides: str) -> np.ndarray:
    """Each member's variance of the actor's gradient between updates, summed over weights."""
    gradients = []
    with started(f"{overrides} {FROZEN}") as routine:
        advance(routine, SKIPPED_UPDATES)
        for _ in range(UPDATES):
            advance(routine)
            # Without momentum, SGD's velocity is the last gradient.
            gradients.append(routine.learner.trainer.actor_optimizer.rule.velocity.clone())
    return torch.stack(gradients).var(0).sum(-1).numpy()


def slopes(variances: np.ndarray) -> np.ndarray:
    """Each seed's exponent k in variance = c N^k."""
    return np.polyfit(np.log(ENV_COUNTS), np.log(variances.T), 1)[0]


def study(lab: Lab) -> None:
    variances = {}  # each [seed, env count]
    for name, (overrides, seeds) in TASKS.items():
        sweep = f"{overrides} seed=range({seeds})"
        by_count = [gradient_variance(f"{sweep} env.num_envs={n}") for n in ENV_COUNTS]
        variances[name] = np.stack(by_count, 1)
    rows = [
        (name, *(mean(column, 3) for column in x.T), mean(slopes(x), 2))
        for name, x in variances.items()
    ]
    table(["Env", *(f"N = {n}" for n in ENV_COUNTS), "Slope, log-log"], rows)
    with picture("variance", 1) as (panel,):
        for index, (name, x) in enumerate(variances.items()):
            middle, _, high = mean_interval(x)
            color = f"C{index}"
            panel.errorbar(ENV_COUNTS, middle, high - middle, fmt="o", color=color, label=name)
            panel.loglog(
                ENV_COUNTS, middle[-1] * ENV_COUNTS[-1] / np.array(ENV_COUNTS), ":", color=color
            )
        panel.set(
            xlabel="envs in an update (dotted: 1/N)", ylabel="variance of the actor's gradient"
        )
        panel.set_xticks(ENV_COUNTS, map(str, ENV_COUNTS))
        panel.set_xticks([], minor=True)
