"""Lesson B: does training on varied gravity and wind give a hardier lander?

The lesson's A2C does not learn to land in any world, so the study asks PPO, which does.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import yaml

import rlrun
from rlrun.config.files import CONF
from studies.lessons.intervals import mean, mean_interval
from studies.lessons.lab import Lab, Run
from studies.lessons.page import learning_curves, picture, table

# Spelt out, so that tuning PPO's preset does not change the study.
LEARNER = (
    "algo=ppo env=lunar_lander preset=null total_steps=5e5 env.num_envs=16 algo.gamma=0.995"
    " algo.rollout_steps=128 algo.batch_size=128 algo.epochs=10 algo.entropy_weight=0.005"
    " env.normalize_obs=true env.normalize_reward=true network.init=orthogonal optimizer.lr=7e-4"
    " optimizer.critic_lr_scale=2 optimizer.schedule=linear optimizer.max_grad_norm=0.5"
    " eval.episodes=0"
)
SEEDS, EPISODES, SOLVED = 10, 20, 200
# Gravity, wind and turbulence. The last three lie outside the recipe's ranges.
WORLDS = {
    "standard": (-10, 0, 0),
    "breeze": (-9, 10, 1),
    "light": (-4, 0, 0),
    "heavy": (-11.9, 0, 0),
    "gale": (-10, 20, 2),
}
UNSEEN = slice(-3, None)


def world(gravity: float, wind: float, turbulence: float) -> list[str]:
    kwargs = {
        "gravity": gravity,
        "enable_wind": wind > 0,
        "wind_power": wind,
        "turbulence_power": turbulence,
    }
    return [f"env.kwargs.{name}={value}" for name, value in kwargs.items()]


def study(lab: Lab) -> None:
    recipe = yaml.safe_load((CONF / "experiment" / "lander_randomized.yaml").read_bytes())
    ranges = recipe["env"]["randomize"].items()
    varied = " ".join(f"env.randomize.{name}=[{low},{high}]" for name, (low, high) in ranges)
    lines = {"plain": LEARNER, "randomised": f"{LEARNER} env.kwargs.enable_wind=true {varied}"}
    compare({arm: lab.sweep(f"lander-{arm}", line, SEEDS) for arm, line in lines.items()})


def score(runs: Sequence[Run]) -> np.ndarray:
    """Mean returns, [world, seed]."""
    return np.array(
        [
            [rlrun.evaluate(run.folder, *world(*physics), episodes=EPISODES).mean for run in runs]
            for physics in WORLDS.values()
        ]
    )


def compare(arms: Mapping[str, Sequence[Run]]) -> None:
    scores = np.stack([score(runs) for runs in arms.values()])
    rows = dict(zip(WORLDS, scores.swapaxes(0, 1), strict=True))
    rows["mean of the unseen three"] = scores[:, UNSEEN].mean(1)
    table(
        ["World", "Plain", "Randomised", "Difference, seed by seed", f"Seeds at {SOLVED} or more"],
        [
            (
                row,
                *map(mean, (plain, varied, varied - plain)),
                f"{np.sum(plain >= SOLVED)} against {np.sum(varied >= SOLVED)}",
            )
            for row, (plain, varied) in rows.items()
        ],
    )
    with picture("lander", 2) as (training, testing):
        for index, (arm, runs) in enumerate(arms.items()):
            color, x = f"C{index}", np.arange(len(WORLDS)) + 0.3 * index - 0.15
            learning_curves(training, runs, "step", 50, color, arm)
            middle, _, high = mean_interval(scores[index].T)
            testing.errorbar(x, middle, high - middle, fmt="_", markersize=14, color=color)
            testing.plot(x, scores[index], ".", color=color, alpha=0.6)
        training.set_title("training, each in its own worlds")
        testing.set_title("final policy: each seed, and the mean in its interval")
        testing.set_xticks(range(len(WORLDS)), WORLDS)
