"""Plays the deterministic policy on envs and seeds that training never sees."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import torch

from rlrun.envs.gym_envs import GymEnvs
from rlrun.envs.interface import Envs, EnvSpec, Position
from rlrun.envs.make import make_envs
from rlrun.envs.single import makers
from rlrun.envs.state.shared import undone
from rlrun.settings import RunSettings
from rlrun.training.learner import Learner
from rlrun.training.streams import Purpose, spawn_seeds
from rlrun.usercode.seeding import kept_globals

# Episodes are dealt out to this many seeds. Playing those side by side shares the cost of a forward
# pass, but a Gymnasium env takes time and memory to make.
MAX_NUMBA_SEEDS, MAX_GYMNASIUM_SEEDS = 128, 10


def evaluate(
    learner: Learner,
    members: Sequence[RunSettings],
    spec: EnvSpec,
    wrapper_states: dict[int, Position],
    on_step: Callable[[], None] = lambda: None,
) -> dict[int, np.ndarray | BaseException]:
    """For each slot in `wrapper_states`, the return of every episode, or what its env raised.

    Every call plays the same seeds in new envs, so a change in return comes from the policy. The
    episodes are dealt out beforehand: counting the first to finish would favour short ones.
    """
    env, episodes = members[0].env, members[0].eval.episodes
    if spec.max_episode_steps is None:
        limit = members[0].eval.max_episode_steps
        env, spec = replace(env, max_episode_steps=limit), replace(spec, max_episode_steps=limit)
    count = min(episodes, MAX_NUMBA_SEEDS if spec.is_numba else MAX_GYMNASIUM_SEEDS)
    copies = count if spec.is_stock else min(count, env.num_envs if spec.sharing == "none" else 1)
    # Each seed plays its own episode, then the one `count` further on, and so on.
    firsts = np.arange(-(-count // copies) * copies).reshape(-1, copies)
    seeds = np.array([spawn_seeds(each.seed, Purpose.EVALUATION, firsts.size) for each in members])
    returns = np.zeros((len(members), episodes))
    errors: dict[int, BaseException] = {}
    with ExitStack() as stack:
        if not spec.is_stock:
            stack.enter_context(kept_globals())
            stack.enter_context(undone(makers(env)))
        prepared = [wrapper_states.get(slot, {}) for slot in range(len(members))]
        envs = make_envs(env, spec, seeds[:, firsts[0]].tolist(), prepared)
        stack.enter_context(closing(envs))
        for first in firsts:
            if first[0]:
                assert isinstance(envs, GymEnvs)
                envs.reseed(seeds[:, first].tolist())
            envs.reset()
            active = np.zeros(envs.reward.shape, bool)
            active[list(wrapper_states.keys() - envs.errors.keys() - errors.keys())] = first < count
            _play(learner, envs, active, np.tile(first, (len(members), 1)), count, returns, on_step)
            errors = envs.errors | errors
    return {slot: errors.get(slot, returns[slot]) for slot in wrapper_states}


def _play(
    learner: Learner,
    envs: Envs,
    active: np.ndarray,
    episode: np.ndarray,
    stride: int,
    returns: np.ndarray,
    on_step: Callable[[], None],
) -> None:
    totals, obs = np.zeros(active.shape), torch.from_numpy(envs.obs)
    while active.any():
        on_step()
        envs.step(learner(obs).contiguous().numpy(), active)
        np.add(totals, envs.raw_reward, out=totals, where=active)
        ended = active & (envs.terminated | envs.truncated)
        if ended.any():
            returns[ended.nonzero()[0], episode[ended]] = totals[ended]
            totals[ended] = 0
            episode[ended] += stride
            active &= episode < returns.shape[1]
