"""Lesson B: does training on varied gravity and wind give a hardier lander?"""

from collections.abc import Mapping, Sequence

import numpy as np
import yaml

from rlrun.config.files import CONF
from studies.lessons.intervals import mean, mean_interval
from studies.lessons.lab import LONG_SEEDS, Lab, Run
from studies.lessons.page import learning_curves, picture, table

RECIPE = "experiment=lander_randomized"
# Spelt out, so that tuning A2C's preset does not change the study.
LONGER = (
    "algo=a2c env=lunar_lander preset=null total_steps=6e5 algo.gamma=0.995 env.num_envs=8"
    " env.normalize_obs=true env.normalize_reward=true network.init=orthogonal optimizer.lr=7e-4"
    " optimizer.critic_lr_scale=3 optimizer.schedule=linear optimizer.max_grad_norm=0.5"
    " eval.every_steps=null"
)
EPISODES = 20
# Gravity, wind and turbulence. All but the first lie outside the recipe's ranges.
WORLDS = {
    "standard": (-10, 0, 0),
    "light": (-4, 0, 0),
    "heavy": (-11.9, 0, 0),
    "gale": (-10, 20, 2),
}


def world(gravity: float, wind: float, turbulence: float) -> str:
    kwargs = {
        "gravity": gravity,
        "enable_wind": wind > 0,
        "wind_power": wind,
        "turbulence_power": turbulence,
    }
    return " ".join(f"env.kwargs.{name}={value}" for name, value in kwargs.items())


def study(lab: Lab) -> None:
    recipe = yaml.safe_load((CONF / "experiment" / "lander_randomized.yaml").read_bytes())
    ranges = recipe["env"]["randomize"]
    without = " ".join(f"~env.randomize.{name}" for name in ranges)
    added = " ".join(f"env.randomize.{name}=[{low},{high}]" for name, (low, high) in ranges.items())
    pairs = {
        "lander": (f"{RECIPE} env.kwargs.enable_wind=false {without}", RECIPE),
        "lander-longer": (LONGER, f"{LONGER} env.kwargs.enable_wind=true {added}"),
    }
    for name, pair in pairs.items():
        arms = {
            arm: lab.sweep(f"{name}-{arm}", overrides, LONG_SEEDS)
            for arm, overrides in zip(("plain", "randomised"), pair, strict=True)
        }
        compare(lab, name, arms)


def score(lab: Lab, runs: Sequence[Run]) -> np.ndarray:
    """Mean returns, [world, seed]."""
    return np.array(
        [
            [lab.evaluate(name, run, world(*physics), EPISODES) for run in runs]
            for name, physics in WORLDS.items()
        ]
    )


def compare(lab: Lab, name: str, arms: Mapping[str, Sequence[Run]]) -> None:
    scores = np.stack([score(lab, runs) for runs in arms.values()])
    rows = dict(zip(WORLDS, scores.swapaxes(0, 1), strict=True))
    rows["mean of the unseen three"] = scores[:, 1:].mean(1)
    table(
        ["World", "Plain", "Randomised", "Difference, seed by seed"],
        [
            (row, *map(mean, (plain, varied, varied - plain)))
            for row, (plain, varied) in rows.items()
        ],
    )
    with picture(name, 2) as (training, testing):
        for index, (arm, runs) in enumerate(arms.items()):
            color, x = f"C{index}", np.arange(len(WORLDS)) + 0.3 * index - 0.15
            learning_curves(training, runs, "step", 50, color, arm)
            middle, _, high = mean_interval(scores[index].T)
            testing.errorbar(x, middle, high - middle, fmt="_", markersize=14, color=color)
            testing.plot(x, scores[index], ".", color=color, alpha=0.6)
        training.set_title("training, each in its own worlds")
        testing.set_title("final policy: each seed, and the mean in its interval")
        testing.set_xticks(range(len(WORLDS)), WORLDS)
