"""A saved policy, as a function from an env's observation to its action."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from rlrun.envs.interface import Task
from rlrun.envs.make import inspect_task, make_env
from rlrun.envs.spaces import action_decoder, obs_flattener
from rlrun.errors import Refusal
from rlrun.records.checkpoint import BEST, LATEST
from rlrun.records.summary import Summary
from rlrun.settings import RunSettings
from rlrun.training.checkpoints import load_learner
from rlrun.training.learner import Learner


@dataclass(frozen=True, repr=False)
class Policy:
    """Deterministic, with the normalisation statistics that it had when it was saved."""

    learner: Learner
    settings: RunSettings
    task: Task
    step: int  # the env steps that it was trained for

    @classmethod
    def load(cls, folder: Path, settings: RunSettings, best: bool) -> Self:
        is_saved = (folder / (BEST if best else LATEST)).is_file()
        if not is_saved and Summary.standing(folder, settings.seed).status == "diverged":
            raise Refusal(
                f"{folder} diverged before it saved {'a best' if best else 'its latest'} policy, "
                "and would do so again if resumed. See why with rlrun report."
            )
        # Weights are always float32, and bfloat16 products would not carry over to an export.
        settings = replace(settings, precision="fp32")
        task = inspect_task(settings.env)
        learner, step = load_learner(folder, settings, task, best)
        return cls(learner, settings, task, step)

    def __call__(self, obs: Any) -> Any:
        """The action, ready for `env.step`, for one observation as the env returned it."""
        obs = self.flatten(obs).view(1, 1, -1)
        return action_decoder(self.task.action_space)(self.learner(obs).numpy())[0]

    def make_env(self, render_mode: str | None = None, seed: int = 0) -> gym.Env:
        """The run's env, with its kwargs and wrappers. `seed` draws its `env.randomize`."""
        return make_env(self.settings.env, seed, render_mode)

    def __repr__(self) -> str:
        return f"<Policy of {self.settings.algo.name} on {self.task.id}, from step {self.step:,}>"

    def flatten(self, obs: Any) -> torch.Tensor:
        """One observation as the learner takes it, before any normalisation."""
        space = self.task.observation_space
        flatten = obs_flattener(space)
        # Flattening would take a batch of Discrete observations, or one out of range, for another.
        if not _has_form(obs, space):
            raise ValueError(f"The policy takes one observation from {space}, not {obs!r}")
        flat = np.array(obs if flatten is None else flatten(obs), self.task.obs_dtype, order="C")
        return torch.from_numpy(flat)


def _has_form(obs: Any, space: gym.Space) -> bool:
    """As `space.contains`, but a Box's bounds and dtype do not count: many envs ignore them."""
    if isinstance(space, spaces.Dict):
        return isinstance(obs, Mapping) and all(
            key in obs and _has_form(obs[key], part) for key, part in space.items()
        )
    if isinstance(space, spaces.Tuple):
        same_length = isinstance(obs, tuple | list) and len(obs) == len(space)
        return same_length and all(map(_has_form, obs, space))
    # As objects, so that the (observation, info) of a reset has a shape too.
    if np.shape(obs if isinstance(obs, np.ndarray) else np.array(obs, object)) != space.shape:
        return False
    return isinstance(space, spaces.Box) or space.contains(np.asarray(obs, space.dtype))
