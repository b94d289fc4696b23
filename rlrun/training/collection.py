"""Steps the envs with the exploring policy, and keeps count of steps and episodes."""

from collections.abc import Callable

import numpy as np

from rlrun.envs.interface import Envs, Position
from rlrun.jit import bind, njit
from rlrun.training.entries import Act
from rlrun.training.normalization import Tracker
from rlrun.training.storage import Storage, store
from rlrun.training.streams import Noise

Episode = tuple[int, int, float, int]  # member, step, return, length


class Collector:
    def __init__(
        self, act: Act, run_act: Callable[[], object], envs: Envs, storage: Storage, steps: int
    ) -> None:
        """`steps` bounds the steps of each env between two calls of `take_episodes`."""
        learner = act.learner
        self.envs, self.run_act, self.storage = envs, run_act, storage
        grid = envs.reward.shape
        self.active = np.ones(grid, bool)
        self.fault = np.zeros(learner.members, np.int64)
        self.faulty = False
        self.ticks = 0  # steps of each env so far
        self.slots = storage.reward.shape[2]
        self.slot = 0
        self.noise = Noise(learner.trainer.noise_kind, act.noise, learner.generators, self.active)

        self.obs, self.env_action = act.obs.numpy(), act.env_action.numpy()
        self.episode_return, self.discounted_return = np.zeros(grid), np.zeros((*grid, 1))
        self.episode_steps = learner.clock.episode_steps.numpy()
        self.episodes = np.zeros((self.active.size * steps, 4))
        self.episode_count = 0
        outcome = (envs.reward, envs.next_obs, envs.terminated, envs.truncated, envs.obs)
        step = (self.active, self.fault, self.obs, act.action.numpy(), *outcome)
        self._store = bind(store, *step, *storage, integers=1)
        self._tally = bind(
            _tally,
            self.active,
            envs.reward,
            envs.raw_reward,
            envs.terminated,
            envs.truncated,
            learner.trainer.settings.gamma.numpy(),
            learner.clock.steps.numpy(),
            self.episode_steps,
            self.episode_return,
            self.discounted_return,
            self.episodes,
            integers=1,
        )
        obs, returns = learner.obs_moments, learner.return_moments
        self.obs_tracker = obs and Tracker(obs, self.obs, self.active)
        self.return_tracker = returns and Tracker(returns, self.discounted_return, self.active)
        envs.reset()
        self.obs[...] = envs.obs
        self.pixel_scale = learner.pixel_scale
        self.is_dim = self.pixel_scale is not None and self.pixel_scale.notice(envs.obs)

    def step(self) -> None:
        self.noise.draw()
        self.run_act()
        self.envs.step(self.env_action, self.active)
        if self.is_dim and self.pixel_scale:
            self.is_dim = self.pixel_scale.notice(self.envs.obs, self.envs.next_obs)
        if self.obs_tracker:
            self.obs_tracker.add()
        if self._store(self.slot):
            self.faulty = True
        self.episode_count = self._tally(self.episode_count)
        if self.return_tracker:
            self.return_tracker.add()
        self.slot = (self.slot + 1) % self.slots
        self.ticks += 1

    def state(self, member: int) -> dict[str, np.ndarray]:
        names = ("obs", "episode_return", "discounted_return")
        return {f"collector.{name}": getattr(self, name)[member] for name in names}

    def restore_envs(self, member: int, position: Position) -> list[str]:
        """Forgets the unfinished episode of each env that does not come back. Returns in what
        the envs may differ from those that were saved."""
        lost, doubts = self.envs.restore(member, position)
        self.episode_return[member, lost] = self.episode_steps[member, lost] = 0
        self.storage.truncated[member, lost, self.slot - 1] = True
        self.obs[member] = self.envs.obs[member]
        return doubts

    def take_episodes(self) -> list[Episode]:
        """Those that ended since the last call, oldest first."""
        rows = self.episodes[: self.episode_count].tolist()
        self.episode_count = 0
        return [
            (int(member), int(step), total, int(length)) for member, step, total, length in rows
        ]


@njit(cache=True)
def _tally(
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
