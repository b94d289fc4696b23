"""The action that a policy took and those that it weighed, in the env's own units."""

from statistics import NormalDist
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlrun.algos.trainer import Appraisal
from rlrun.explain.steps import rounded
from rlrun.models.actions import Choices, Controls
from rlrun.models.distributions import Categorical, Gaussian
from rlrun.policies.policy import Policy

MAX_COMPONENTS, MAX_OPTIONS = 20, 18  # enough for Humanoid and Atari
QUANTILES = (0.025, 0.25, 0.75, 0.975)
_NORMAL_QUANTILES = torch.tensor([[NormalDist().inv_cdf(share)] for share in QUANTILES])
# By env and number of names: a Discrete space's options, or a Box's components.
NAMES = {
    ("Acrobot", 3): ("torque -1", "no torque", "torque +1"),
    ("CartPole", 2): ("push left", "push right"),
    ("Corridor", 2): ("left", "right"),
    ("FrozenLake", 4): ("left", "down", "right", "up"),
    ("LunarLander", 2): ("main engine", "side engines"),
    ("LunarLander", 4): ("nothing", "left engine", "main engine", "right engine"),
    ("LunarLanderContinuous", 2): ("main engine", "side engines"),
    ("MountainCar", 3): ("push left", "coast", "push right"),
    ("MountainCarContinuous", 1): ("force",),
    ("Pendulum", 1): ("torque",),
}


def describe(policy: Policy) -> list[dict[str, Any]]:
    """What stays the same for each component that is shown."""
    actions = policy.learner.actions
    single = isinstance(actions, Choices) and actions.size == 1
    count = actions.counts[0] if isinstance(actions, Choices) and single else actions.size
    env_name = gym.envs.registration.parse_env_id(policy.spec.id.rpartition(":")[2])[1]
    own = ":" in policy.spec.id or policy.settings.env.wrappers  # either may mean other actions
    names = None if own else NAMES.get((env_name, count))
    shown = range(min(actions.size, MAX_COMPONENTS))
    if isinstance(actions, Controls):
        low, high = rounded(actions.low), rounded(actions.high)
        return [
            {"name": names[n] if names else f"action[{n}]", "low": low[n], "high": high[n]}
            for n in shown
        ]
    return [
        {
            "name": "" if single else f"action[{n}]",
            "start": int(actions.starts[n]),
            "count": actions.counts[n],
            "names": names,
        }
        for n in shown
    ]


def weigh(actions: Choices | Controls, action: Any, seen: Appraisal | None) -> list[dict[str, Any]]:
    """For each component that is shown, at one step."""
    taken = rounded(np.ravel(action)[:MAX_COMPONENTS].astype(float))
    if isinstance(actions, Choices):
        return [{"taken": x} | _options(actions, n, x, seen) for n, x in enumerate(taken)]
    if seen is None or not isinstance(seen.policy, Gaussian):
        return [{"taken": x} for x in taken]
    # tanh and clipping keep the order of samples, so they carry quantiles over exactly.
    samples = seen.policy.sample(_NORMAL_QUANTILES)[0]
    bands = actions.to_env(samples.tanh() if seen.squashed else samples)
    return [{"taken": x, "band": rounded(bands[:, n], 4)} for n, x in enumerate(taken)]


def _options(actions: Choices, n: int, taken: float, seen: Appraisal | None) -> dict[str, Any]:
    """Of very many options, the best."""
    count, columns = actions.counts[n], {}
    if seen and isinstance(seen.policy, Categorical):
        columns["chance"] = seen.policy.log_probs[0, 0, n, :count].exp()
    if seen and seen.q is not None:
        columns["q"] = seen.q[0, 0]
    if not columns:
        return {"options": [int(taken - actions.starts[n])]}
    ranking = next(iter(columns.values())).argsort(descending=True, stable=True)
    options = ranking[:MAX_OPTIONS].sort().values
    return {"options": options.tolist()} | {k: rounded(x[options]) for k, x in columns.items()}
