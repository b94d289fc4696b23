"""Callbacks on an env's steps, and the TD errors that the trainer would give those."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rlrun.algos.batch import Transitions
from rlrun.algos.estimators import td_target
from rlrun.algos.trainer import Appraisal
from rlrun.envs.contract import as_reward
from rlrun.envs.reward_meter import meter_of
from rlrun.training.learner import Learner

DIGITS = 6  # about all that a float32 holds


class EnvStep(NamedTuple):
    """In the env's own units."""

    action: Any
    reward: float
    next_obs: Any
    terminated: bool
    truncated: bool
    raw_reward: float  # the unwrapped env's

    @property
    def ending(self) -> str | None:
        return "terminated" if self.terminated else "truncated" if self.truncated else None


OnReset = Callable[[gym.Env, Any, int | None], None]  # the env, its observation, the seed
OnStep = Callable[[gym.Env, EnvStep], None]


class CallbackWrapper(gym.Wrapper):
    def __init__(self, env: gym.Env, callbacks: Callable[[], tuple[OnReset, OnStep]]) -> None:
        super().__init__(env)
        self.on_reset, self.on_step = callbacks()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        self.on_reset(self.env, obs, seed)
        return obs, info

    def step(self, action: Any) -> Any:
        chosen = np.array(action)  # an env may change the array that it is given
        obs, reward, terminated, truncated, info = self.env.step(action)
        paid = as_reward(reward)
        meter = meter_of(self.env)  # which has counted since the last step
        raw = meter.paid if meter and meter.pays_numbers else paid
        ended = bool(terminated), bool(truncated)
        self.on_step(self.env, EnvStep(chosen, paid, obs, *ended, raw))
        return obs, reward, terminated, truncated, info


def callback_wrapper(on_reset: OnReset, on_step: OnStep) -> dict[str, Any]:
    """An entry for `env.wrappers`. Entries are deep-copied, which leaves only a function alone."""
    return {"_target_": f"{__name__}.CallbackWrapper", "callbacks": lambda: (on_reset, on_step)}


@torch.no_grad()
def appraise(learner: Learner, obs: Tensor) -> Appraisal | None:
    """Of flat raw observations, [sample, size], by a learner of one member."""
    return learner.trainer.appraise(learner.observe(obs.unsqueeze(0)))


def td_terms(
    learner: Learner, steps: list[EnvStep], value: Tensor, bootstrap: Tensor
) -> dict[str, list[float]]:
    """The terms of each step's TD error, in the trainer's units. Tensors are [step]."""
    reward = learner.scale_reward(torch.tensor([[step.reward for step in steps]]))
    terminated = torch.tensor([[step.terminated for step in steps]])
    unused = torch.empty(0)
    batch = Transitions(None, unused, unused, reward, unused, terminated)
    target = td_target(batch, bootstrap.unsqueeze(0), learner.trainer.settings.gamma)[0]
    terms = {"r": reward[0], "value": value, "bootstrap": bootstrap, "delta": target - value}
    return {name: rounded(term) for name, term in terms.items()}


def rounded(numbers: ArrayLike | Tensor, digits: int = DIGITS) -> list[float]:
    """A flat list, short in JSON."""
    flat = numbers.flatten() if isinstance(numbers, Tensor) else np.ravel(numbers)
    return [float(f"{x:.{digits}g}") for x in flat.tolist()]
