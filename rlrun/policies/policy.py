"""A saved policy, as a function from an env's observation to its action."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch

from rlrun.envs.contract import Breach, Reader, obs_reader
from rlrun.envs.interface import EnvSpec, Position
from rlrun.envs.make import inspect_env, make_env
from rlrun.envs.spaces import action_decoder
from rlrun.envs.wrapper_state import load_wrapper_state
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
    spec: EnvSpec
    wrapper_state: Position  # what the wrappers had learnt about observations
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
        spec = inspect_env(settings.env)
        learner, wrapper_state, step = load_learner(folder, settings, spec, best)
        return cls(learner, settings, spec, wrapper_state, step)

    def __call__(self, obs: Any) -> Any:
        """The action, ready for `env.step`, for one observation as the env returned it."""
        obs = self.flatten(obs).view(1, 1, -1)
        return action_decoder(self.spec.action_space)(self.learner(obs).numpy())[0]

    def make_env(self, render_mode: str | None = None, seed: int = 0) -> gym.Env:
        """The run's env, with its wrappers as trained. `seed` draws its `env.randomize`."""
        env = make_env(self.settings.env, seed, render_mode)
        load_wrapper_state(env, self.wrapper_state)
        return env

    def __repr__(self) -> str:
        return f"<Policy of {self.settings.algo.name} on {self.spec.id}, from step {self.step:,}>"

    def flatten(self, obs: Any) -> torch.Tensor:
        """One observation as the learner takes it, before any normalisation."""
        try:
            flat = self._read(obs)
        except Breach:
            space = self.spec.observation_space
            raise ValueError(
                f"The policy takes one observation from {space}, not {obs!r}"
            ) from None
        return torch.from_numpy(np.array(flat, self.spec.obs_dtype, order="C"))

    @cached_property
    def _read(self) -> Reader:
        return obs_reader(self.spec.observation_space)
