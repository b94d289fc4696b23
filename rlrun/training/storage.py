"""Where transitions wait to be learnt from: one rollout, one episode, or a replay buffer."""

import math
from typing import NamedTuple

import numpy as np

from rlrun.jit import njit
from rlrun.training.learner import Learner


class Storage(NamedTuple):
    """Raw transitions, [member, env, slot, ...]."""

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray

    @classmethod
    def allocate(cls, learner: Learner, slots: int) -> "Storage":
        grid = (learner.members, learner.num_envs, slots)
        return cls(
            obs=np.zeros((*grid, learner.obs_size), learner.obs_dtype),
            action=np.zeros((*grid, learner.actions.size), np.float32),
            reward=np.zeros(grid, np.float32),
            next_obs=np.zeros((*grid, learner.obs_size), learner.obs_dtype),
            terminated=np.zeros(grid, bool),
            truncated=np.zeros(grid, bool),
        )


BAD_OBSERVATION, BAD_REWARD = 1, 2


@njit(cache=True)
def store(
    active: np.ndarray,
    fault: np.ndarray,
    obs: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    next_obs: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    new_obs: np.ndarray,
    stored_obs: np.ndarray,
    stored_action: np.ndarray,
    stored_reward: np.ndarray,
    stored_next_obs: np.ndarray,
    stored_terminated: np.ndarray,
    stored_truncated: np.ndarray,
    slot: int,
) -> bool:
    """Put each active env's step into `slot`, and move `obs` on to `new_obs`.

    Returns whether a number was not finite; `fault` then says which, by member.
    """
    found = False
    for m in range(obs.shape[0]):
        for e in range(obs.shape[1]):
            if not active[m, e]:
                continue
            finite = True
            for i in range(obs.shape[2]):
                stored_obs[m, e, slot, i] = obs[m, e, i]
                stored_next_obs[m, e, slot, i] = next_obs[m, e, i]
                finite &= math.isfinite(obs[m, e, i]) & math.isfinite(next_obs[m, e, i])
                obs[m, e, i] = new_obs[m, e, i]
            for i in range(action.shape[2]):
                stored_action[m, e, slot, i] = action[m, e, i]
            stored_reward[m, e, slot] = reward[m, e]
            stored_terminated[m, e, slot] = terminated[m, e]
            stored_truncated[m, e, slot] = truncated[m, e]
            if not (finite and math.isfinite(stored_reward[m, e, slot])):
                fault[m] = BAD_REWARD if finite else BAD_OBSERVATION
                found = True
                for sibling in range(obs.shape[1]):
                    active[m, sibling] = False
    return found
