"""The classic-control envs, a whole grid in one compiled call.

NumPy draws each copy's start states a block ahead, from the stream that Gymnasium would use, so
the compiled code resets a copy by reading the next row.
"""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlrun.envs.interface import Envs, EnvSpec, Position, Restored
from rlrun.envs.lookup import find_registration
from rlrun.settings import EnvSettings

_BLOCK = 128  # start states drawn at a time


@dataclass(frozen=True)
class Dynamics:
    function: str  # its name in `classic_control`
    size: int  # state variables
    low: tuple[float, ...]  # the first variables start uniform between these, the others at 0
    high: tuple[float, ...]
    angles: int = 0  # the first variables are observed as cosine and sine
    start_dtype: type[np.floating] = np.float64

    def draw_starts(self, stream: np.random.Generator) -> np.ndarray:
        """A block of rows, each a start state and then its observation."""
        state = np.zeros((self.size, _BLOCK), self.start_dtype)
        state[: len(self.low)] = stream.uniform(self.low, self.high, (_BLOCK, len(self.low))).T
        waves = [wave(angle) for angle in state[: self.angles] for wave in (np.cos, np.sin)]
        return np.vstack([state, *waves, state[self.angles :]]).T


_DYNAMICS = {
    f"gymnasium.envs.classic_control.{entry_point}": dynamics
    for entry_point, dynamics in {
        "cartpole:CartPoleEnv": Dynamics("cart_pole", 4, (-0.05,) * 4, (0.05,) * 4),
        "pendulum:PendulumEnv": Dynamics("pendulum", 2, (-np.pi, -1), (np.pi, 1), angles=1),
        "acrobot:AcrobotEnv": Dynamics(
            "acrobot", 4, (-0.1,) * 4, (0.1,) * 4, angles=2, start_dtype=np.float32
        ),
        "mountain_car:MountainCarEnv": Dynamics("mountain_car", 2, (-0.6,), (-0.4,)),
        "continuous_mountain_car:Continuous_MountainCarEnv": Dynamics(
            "mountain_car_continuous", 2, (-0.6,), (-0.4,)
        ),
    }.items()
}


def find_dynamics(settings: EnvSettings) -> Dynamics | None:
    """The dynamics for these settings, if they ask for one of Gymnasium's envs unchanged."""
    registration = find_registration(settings.id)
    changes = settings.kwargs, settings.randomize, settings.wrappers
    if (
        settings.backend != "auto"
        or any(changes)
        or registration.kwargs
        or registration.additional_wrappers
    ):
        return None
    return _DYNAMICS.get(str(registration.entry_point))


class NumbaEnvs(Envs):
    def __init__(self, dynamics: Dynamics, spec: EnvSpec, seeds: Sequence[Sequence[int]]) -> None:
        from rlrun.envs import classic_control  # importing numba takes a while, so only on demand

        super().__init__(spec, len(seeds), len(seeds[0]))
        grid = self.reward.shape
        self._dynamics = dynamics
        self._seeds = seeds
        self._states = np.zeros((*grid, dynamics.size))
        self._counters = np.zeros((*grid, 2), np.int64)
        self._episodes = self._counters[..., classic_control.EPISODES]  # begun so far
        self._starts = np.zeros((*grid, _BLOCK, dynamics.size + spec.obs_size))
        self._blocks = np.full(grid, -1)  # which block of its stream each copy holds
        self._step = classic_control.grid_stepper(dynamics.function, dynamics.size, dynamics.angles)
        self._arrays = (
            *(self._states, self._counters, self._starts, spec.max_episode_steps or -1),
            *(self.obs, self.next_obs, self.reward, self.terminated, self.truncated),
        )
        # Compile now, so that it does not count as training time.
        idle = np.zeros((*grid, 1), np.float32), np.zeros(grid, bool)
        try:
            self.step(*idle)
        except (pickle.UnpicklingError, EOFError):
            self._step.recompile()  # empties a cache whose files are damaged
            self.step(*idle)

    def reset(self) -> None:
        self.errors.clear()
        self._counters[:] = 0
        self._draw_starts()
        self._states[:], self.obs[:] = np.split(self._starts[:, :, 0], [self._dynamics.size], -1)
        self._episodes[:] = 1

    def step(self, action: np.ndarray, active: np.ndarray) -> None:
        if self._step(action, active, *self._arrays):
            self._fail_non_finite(action, active)
            self._draw_starts()

    def _draw_starts(self) -> None:
        """Give each copy the block of its stream that holds its next start."""
        wanted = self._episodes // _BLOCK
        for member, index in np.argwhere(wanted != self._blocks).tolist():
            bits = np.random.PCG64(self._seeds[member][index])
            bits.advance(int(wanted[member, index]) * _BLOCK * len(self._dynamics.low))
            self._starts[member, index] = self._dynamics.draw_starts(np.random.Generator(bits))
        self._blocks = wanted

    def _position(self, member: int) -> Position:
        return {
            "obs": self.obs[member],
            "states": self._states[member],
            "counters": self._counters[member],
        }

    def save(self, member: int) -> Position:
        return {key: view.copy() for key, view in self._position(member).items()}

    def restore(self, member: int, state: Position) -> Restored:
        for key, view in self._position(member).items():
            view[:] = state[key]
        self._draw_starts()
        return Restored([False] * len(self._seeds[member]), [])

    def close(self) -> None:
        """There is nothing to release."""
