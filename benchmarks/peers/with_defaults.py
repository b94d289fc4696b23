"""An off-policy peer at its own defaults, until it reaches a return or its CPU time is up.

It prints a line for each episode. The last one is the result.

    python -m peers.with_defaults LIBRARY.ALGORITHM ENV_ID SEED THRESHOLD WINDOW CPU_SECONDS
"""

import json
import pkgutil
import sys
import time
from collections import deque
from statistics import fmean
from typing import Any

import torch
from stable_baselines3.common.env_util import make_vec_env


def train(name: str, env_id: str, seed: int, threshold: float, window: int, limit: float) -> None:
    torch.set_num_threads(1)
    envs = make_vec_env(env_id, 1, seed)
    model = pkgutil.resolve_name(name)("MlpPolicy", envs, seed=seed, device="cpu")
    returns: deque[float] = deque(maxlen=window)

    def go_on(variables: dict[str, Any], _: object) -> bool:
        (info,), seconds = variables["infos"], time.process_time()
        if "episode" in info:
            returns.append(info["episode"]["r"])
        elif seconds < limit:
            return True
        mean = fmean(returns or [0])
        solved = len(returns) == window and mean >= threshold
        line = {"seconds": seconds, "solved": solved, "steps": model.num_timesteps, "return": mean}
        print(json.dumps(line), flush=True)
        return not solved and seconds < limit

    model.learn(10**9, go_on)


if __name__ == "__main__":
    train(*sys.argv[1:3], *map(json.loads, sys.argv[3:]))
