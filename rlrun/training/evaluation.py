"""Plays the deterministic policy on envs and seeds that training never sees."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from rlrun.envs.interface import Envs, Task
from rlrun.envs.make import make_envs
from rlrun.settings import RunSettings
from rlrun.training.learner import Learner
from rlrun.training.streams import Purpose, spawn_seeds

# More copies share the cost of a forward pass, but a Gymnasium env takes time and memory to make.
MAX_KERNEL_COPIES, MAX_GYMNASIUM_COPIES = 128, 10


class Evaluation:
    """Every call plays the same seeds, so a change in return comes from the policy."""

    def __init__(self, members: Sequence[RunSettings], task: Task) -> None:
        self.members, self.task = members, task
        self.episodes = members[0].eval.episodes

    @cached_property
    def envs(self) -> Envs:
        env, task = self.members[0].env, self.task
        if task.max_episode_steps is None:
            limit = self.members[0].eval.max_episode_steps
            env = replace(env, max_episode_steps=limit)
            task = replace(task, max_episode_steps=limit)
        if env.backend == "async":
            env = replace(env, backend="gymnasium")
        copies = min(self.episodes, MAX_KERNEL_COPIES if task.has_kernel else MAX_GYMNASIUM_COPIES)
        seeds = [spawn_seeds(member.seed, Purpose.EVALUATION, copies) for member in self.members]
        return make_envs(replace(env, num_envs=copies), task, seeds)

    @torch.inference_mode()
    def play(self, learner: Learner, slots: Sequence[int]) -> dict[int, np.ndarray | Exception]:
        """For each slot, the return of every episode, or what its env raised.

        Episodes are dealt out to the copies beforehand: counting the first to finish would favour
        short ones.
        """
        envs = self.envs
        envs.reset()
        members, copies = envs.reward.shape
        returns = np.zeros((members, self.episodes))
        episode = np.tile(np.arange(copies), (members, 1))
        totals = np.zeros(envs.reward.shape)
        active = np.zeros(envs.reward.shape, bool)
        active[[slot for slot in slots if slot not in envs.errors]] = True
        obs = torch.from_numpy(envs.obs)
        while active.any():
            envs.step(learner(obs).contiguous().numpy(), active)
            np.add(totals, envs.reward, out=totals, where=active)
            ended = active & (envs.terminated | envs.truncated)
            if ended.any():
                returns[ended.nonzero()[0], episode[ended]] = totals[ended]
                totals[ended] = 0
                episode[ended] += copies
                active &= episode < self.episodes
        return {slot: envs.errors.get(slot, returns[slot]) for slot in slots}

    def close(self) -> None:
        if "envs" in vars(self):
            self.envs.close()
