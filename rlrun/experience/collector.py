"""Steps the envs with the exploring policy, and keeps count of steps and episodes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlrun.envs.interface import Envs, Position
from rlrun.experience.buffer import Arrays, TransitionBuffer
from rlrun.experience.normalization import MomentsAccumulator, Normalizers
from rlrun.experience.streams import Noise
from rlrun.jit import bind, in_place
from rlrun.models.members import Clock

Episode = tuple[int, int, float, int]  # member, step, return, length


class BehaviorPolicy(NamedTuple):
    """`act` reads `inputs` and the noise, and refills the other arrays, all [member, env, ...]."""

    act: Callable[[], object]
    inputs: Arrays
    noise: Noise
    outputs: Arrays
    env_action: np.ndarray  # the action, in the env's units


class Collector:
    def __init__(
        self,
        envs: Envs,
        policy: BehaviorPolicy,
        buffer: TransitionBuffer,
        normalizers: Normalizers,
        clock: Clock,
        gamma: np.ndarray,
        active: np.ndarray,
        steps: int,
    ) -> None:
        """Only envs that are `active`, [member, env], are stepped. `steps` bounds the steps of
        each env between two calls of `take_episodes`."""
        self.envs, self.buffer, self.active = envs, buffer, active
        self.act, self.inputs, self.noise, outputs, self.env_action = policy
        self.steps_per_env = 0
        self.not_finite = np.zeros(len(active), np.int64)  # by member: such a `Quantity`, or 0
        self.faulty = False  # whether there is news in `not_finite`

        fields = buffer.fields
        self.from_envs = {f.name: getattr(envs, f.name) for f in fields if f.producer == "envs"}
        self._store = buffer.writer(
            {**self.from_envs, **outputs}, self.inputs, active, self.not_finite
        )
        self.episode_return = np.zeros(active.shape)
        self.discounted_return = np.zeros((*active.shape, 1))
        self.episode_steps = clock.episode_steps.numpy()
        self.episodes = np.zeros((active.size * steps, 4))
        self.episode_count = 0
        self._count = bind(
            _count,
            active,
            envs.reward,
            envs.raw_reward,
            envs.terminated,
            envs.truncated,
            gamma,
            clock.steps.numpy(),
            self.episode_steps,
            self.episode_return,
            self.discounted_return,
            self.episodes,
            integers=1,
        )
        obs, returns, self.pixel_scale = normalizers
        self.obs_moments = obs and MomentsAccumulator(obs, self.inputs["obs"], active)
        self.return_moments = returns and MomentsAccumulator(
            returns, self.discounted_return, active
        )
        envs.reset()
        self._observe(slice(None))
        self.is_dim = self.pixel_scale is not None and self.pixel_scale.notice(envs.obs)

    def step(self) -> None:
        self.noise.draw()
        self.act()
        self.envs.step(self.env_action, self.active)
        if self.is_dim and self.pixel_scale:
            self.is_dim = self.pixel_scale.notice(self.envs.obs, self.envs.next_obs)
        if self.obs_moments:
            self.obs_moments.add()
        buffer = self.buffer
        if self._store(buffer.cursor):
            self.faulty = True
        self.episode_count = self._count(self.episode_count)
        if self.return_moments:
            self.return_moments.add()
        buffer.cursor = (buffer.cursor + 1) % buffer.capacity
        self.steps_per_env += 1

    def state(self, member: int) -> dict[str, np.ndarray]:
        """Writable views, by their names in a checkpoint."""
        return {f"collector.{name}": array[member] for name, array in self.inputs.items()} | {
            "collector.episode_return": self.episode_return[member],
            "collector.discounted_return": self.discounted_return[member],
        }

    def restore_envs(self, member: int, position: Position) -> list[str]:
        """Forgets the unfinished episode of each env that does not come back. Returns in what
        the envs may differ from those that were saved."""
        lost, doubts = self.envs.restore(member, position)
        self.episode_return[member, lost] = self.episode_steps[member, lost] = 0
        self.buffer["truncated"][member, lost, self.buffer.cursor - 1] = True
        self._observe(member)
        return doubts

    def _observe(self, members: int | slice) -> None:
        """Give the policy what the envs show now."""
        for name in self.inputs.keys() & self.from_envs.keys():
            self.inputs[name][members] = self.from_envs[name][members]

    def take_episodes(self) -> list[Episode]:
        """Those that ended since the last call, oldest first."""
        rows = self.episodes[: self.episode_count].tolist()
        self.episode_count = 0
        return [
            (int(member), int(step), total, int(length)) for member, step, total, length in rows
        ]


@in_place()
def _count(
    active: np.ndarray,
    reward: np.ndarray,
    raw_reward: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gamma: np.ndarray,
    steps: np.ndarray,
    episode_steps: np.ndarray,
    episode_return: np.ndarray,
    discounted_return: np.ndarray,
    episodes: np.ndarray,
    count: int,
) -> int:
    """Count one step of the active envs, and append ended episodes from row `count` on."""
    for m in range(active.shape[0]):
        for e in range(active.shape[1]):
            steps[m, 0] += active[m, e]
        for e in range(active.shape[1]):
            if not active[m, e]:
                continue
            so_far = discounted_return[m, e, 0] if episode_steps[m, e] else 0.0
            discounted_return[m, e, 0] = gamma[m, 0] * so_far + reward[m, e]
            episode_return[m, e] += raw_reward[m, e]
            episode_steps[m, e] += 1
            if terminated[m, e] or truncated[m, e]:
                episodes[count, 0] = m
                episodes[count, 1] = steps[m, 0]
                episodes[count, 2] = episode_return[m, e]
                episodes[count, 3] = episode_steps[m, e]
                count += 1
                episode_return[m, e] = 0.0
                episode_steps[m, e] = 0
    return count
