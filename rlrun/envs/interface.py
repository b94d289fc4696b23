"""What the training loop knows about envs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import gymnasium as gym
import numpy as np

Position = dict[str, np.ndarray]  # where one member's copies stand, as plain numeric arrays


@dataclass(frozen=True)
class EnvSpec:
    """An env's spaces and traits, as its settings define it, wrappers included."""

    id: str
    observation_space: gym.Space
    action_space: gym.Space
    obs_shape: tuple[int, ...]  # a Box's own shape; for other spaces, the flattened one
    is_image: bool  # a uint8 Box from 0 to 255 with two or more axes: it stays uint8
    max_episode_steps: int | None
    reward_threshold: float | None
    is_numba: bool  # stepped by code that numba compiled, so a step costs next to nothing
    is_wrapped: bool = False  # by more than a time limit, so its reward may not be the env's own
    # Made of Gymnasium's and rlrun's own code alone, whose copies are known to share no state.
    is_stock: bool = True
    # What a trial has shown of other envs:
    self_contained: bool = False  # a snapshot holds all of its state
    # What its copies have in common: nothing, values that a snapshot holds, or the whole world.
    sharing: Literal["none", "python", "world", "unknown"] = "unknown"
    clash: str | None = None  # why two copies cannot be open at once, on its backend
    one_at_a_time: bool = False  # nor can they in separate processes

    @property
    def obs_size(self) -> int:
        return int(np.prod(self.obs_shape))

    @property
    def obs_dtype(self) -> type[np.generic]:
        return np.uint8 if self.is_image else np.float32


class Restored(NamedTuple):
    lost: list[bool]  # for each copy: whether it had to begin a new episode
    doubts: list[str]  # each says in what the envs may differ from those that were saved


class Envs(ABC):
    """A grid of env copies, [member, env], that reset on the step that ends an episode.

    The arrays are allocated once and overwritten in place. Observations are flat.
    """

    def __init__(self, spec: EnvSpec, members: int, num_envs: int) -> None:
        grid = (members, num_envs)
        self.spec = spec
        self.obs = np.zeros((*grid, spec.obs_size), spec.obs_dtype)  # to act on next
        self.next_obs = np.zeros_like(self.obs)  # where the last step led, before any reset
        self.reward = np.zeros(grid, np.float64)  # to learn from
        # The unwrapped env's, to be judged by.
        self.raw_reward = np.zeros_like(self.reward) if spec.is_wrapped else self.reward
        self.terminated = np.zeros(grid, bool)
        self.truncated = np.zeros(grid, bool)
        self.errors: dict[int, BaseException] = {}  # by member

    @abstractmethod
    def reset(self) -> None:
        """Start every copy afresh from its seed. `errors` then holds only what this raised."""

    @abstractmethod
    def step(self, action: np.ndarray, active: np.ndarray) -> None:
        """Step the copies where `active` [member, env] is true, and leave the rest untouched.

        `action` is float32 [member, env, components], in the env's own units. If a copy raises,
        the exception goes into `errors` and its member's row of `active` is cleared. An action
        that is not finite never reaches the env: it fails its member with a `FloatingPointError`.
        """

    @abstractmethod
    def save(self, member: int) -> Position:
        """What `restore` needs to bring this member's copies back to where they are now."""

    @abstractmethod
    def restore(self, member: int, state: Position) -> Restored:
        """Bring back a saved position, in envs that were made and reset with the same seeds."""

    def wrapper_state(self, member: int) -> Position:
        """What the wrappers of the member's first copy have learnt about its observations."""
        return {}

    @abstractmethod
    def close(self) -> None:
        """Release the simulators. A later `reset` makes new ones."""

    def _fail(self, member: int, error: BaseException, active: np.ndarray) -> None:
        self.errors.setdefault(member, error)
        active[member] = False

    def _fail_non_finite(self, action: np.ndarray, active: np.ndarray) -> None:
        broken = active & ~np.isfinite(action).all(-1)
        for member in np.flatnonzero(broken.any(-1)).tolist():
            self._fail(member, FloatingPointError("an action is NaN or infinite"), active)
