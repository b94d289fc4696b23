"""Lesson B on Pendulum: a Gaussian policy on whole episodes fails, and DDPG and PPO do not."""

import gymnasium as gym
import numpy as np

from studies.lessons.intervals import mean
from studies.lessons.lab import LONG_SEEDS, Lab
from studies.lessons.page import learning_curves, picture, table, trailing_mean

WINDOW = 100


def random_play(seed: int) -> float:
    """The mean return of uniformly random torques, over `WINDOW` episodes."""
    env = gym.make("Pendulum-v1")
    env.reset(seed=seed)
    env.action_space.seed(seed)
    total = 0.0
    for _ in range(WINDOW):
        env.reset()
        for _ in range(env.spec.max_episode_steps):
            total += env.step(env.action_space.sample())[1]
    return total / WINDOW


def study(lab: Lab) -> None:
    recipe = lab.sweep("pendulum", "experiment=gaussian_pendulum", LONG_SEEDS)
    cures = {
        algo.upper(): lab.sweep(f"pendulum-{algo}", f"algo={algo} env=pendulum", LONG_SEEDS)
        for algo in ("ddpg", "ppo")
    }
    smooth = np.array([trailing_mean(run.returns, WINDOW) for run in recipe])
    moments = {"first": smooth[:, 0], "best": smooth.max(1), "last": smooth[:, -1]}
    moments["random play"] = np.array([random_play(seed) for seed in range(LONG_SEEDS)])
    table(
        [f"{WINDOW} episodes", "Mean return", "By seed"],
        [(name, mean(x), ", ".join(f"{each:.0f}" for each in x)) for name, x in moments.items()],
    )
    arms = {"gaussian_pendulum": recipe} | cures
    table(
        ["Run", "Steps", "Final evaluation"],
        [
            (name, f"{runs[0].summary.steps:,}", mean([r.summary.eval_return_mean for r in runs]))
            for name, runs in arms.items()
        ],
    )
    with picture("pendulum", len(arms), same_scale=True) as panels:
        for index, (name, runs) in enumerate(arms.items()):
            window = WINDOW if runs is recipe else 10
            learning_curves(panels[index], runs, "step", window, f"C{index}")
            panels[index].set_title(f"{name}, mean of {window} episodes")
        panels[0].set_ylabel("training return")
