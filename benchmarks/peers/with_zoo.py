"""Stable-Baselines3 with RL Zoo's settings, until the env is solved or Zoo's budget is spent.

The settings are those of hyperparams/ppo.yml and sac.yml in DLR-RM/rl-baselines3-zoo.

    python -m peers.with_zoo ENV_ID SEED THRESHOLD WINDOW
"""

import json
import sys
from collections import deque
from statistics import fmean
from typing import Any

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env

CARTPOLE = {
    "n_steps": 32,
    "batch_size": 256,
    "n_epochs": 20,
    "gamma": 0.98,
    "gae_lambda": 0.8,
    "learning_rate": lambda share_left: 1e-3 * share_left,
    "clip_range": lambda share_left: 0.2 * share_left,
}
LANDER = {
    "n_steps": 1024,
    "batch_size": 64,
    "n_epochs": 4,
    "gamma": 0.999,
    "gae_lambda": 0.98,
    "ent_coef": 0.01,
}
ZOO = {  # the algorithm, its envs, its budget and its settings
    "CartPole-v1": (PPO, 8, 100_000, CARTPOLE),
    "Pendulum-v1": (SAC, 1, 20_000, {"learning_rate": 1e-3}),
    "LunarLander-v3": (PPO, 16, 1_000_000, LANDER),
}


def train(env_id: str, seed: int, threshold: float, window: int) -> dict[str, int]:
    torch.set_num_threads(1)
    algorithm, num_envs, budget, settings = ZOO[env_id]
    returns: deque[float] = deque(maxlen=window)
    solved = False

    def go_on(variables: dict[str, Any], _: object) -> bool:
        nonlocal solved
        for info in variables["infos"]:
            if "episode" in info:
                returns.append(info["episode"]["r"])
                solved |= len(returns) == window and fmean(returns) >= threshold
        return not solved

    envs = make_vec_env(env_id, num_envs, seed)
    model = algorithm("MlpPolicy", envs, seed=seed, device="cpu", **settings).learn(budget, go_on)
    return {"solved": solved, "steps": model.num_timesteps}


if __name__ == "__main__":
    print(json.dumps(train(sys.argv[1], *map(json.loads, sys.argv[2:]))))
