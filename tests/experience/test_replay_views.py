"""What replay hands out, against a plain list of all that happened."""

from unittest.mock import patch

import gymnasium as gym
import numpy as np
import pytest
import torch
from algo_support import seeded, watch
from hypothesis import given
from hypothesis import strategies as st
from support import plan, quick, started


class Scripted(gym.Env):
    """Observes (copy, steps so far, whether a step led here), and pays the steps so far."""

    observation_space, action_space = gym.spaces.Box(0, 99, (3,)), gym.spaces.Discrete(2)

    def __init__(self, script):
        self.script, self.steps = script, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.copy = int(self.np_random_seed != 0)
        return np.float32([self.copy, self.steps, 0]), {}

    def step(self, action):
        end = end_of(self.script, self.copy, self.steps)
        self.steps += 1
        obs = np.float32([self.copy, self.steps, 1])
        return obs, float(self.steps), end == "E", end == "L", {}


gym.register("Scripted-v0", Scripted)


def end_of(script, copy, step):
    """E ends the task, L is a time limit, and o goes on. The second copy reads backwards."""
    return script[~step if copy else step]


@pytest.fixture(scope="module", autouse=True)
def tried_once():
    """Trying a user's env forks this process, and its findings do not depend on the script."""
    spec = plan(
        *quick("dqn", "Bandit"),
        f"env.id={__name__}:Scripted-v0",
        "env.kwargs.script=ooooooooooooooooooooE",
    ).spec
    with patch("rlrun.training.copies.try_env", return_value=spec):
        yield


def replay(script, num_envs, slots, n_steps, batch_size):
    line = (*quick("dqn", "Bandit"), f"env.id={__name__}:Scripted-v0", "network.hidden=[]")
    line += (f"env.kwargs.script={script}", f"env.num_envs={num_envs}", "algo.rollout_steps=1")
    line += (f"algo.buffer_size={slots * num_envs}", f"algo.n_steps={n_steps}", "seed=0")
    return started(plan(*line, "algo.warmup_steps=0", f"algo.batch_size={batch_size}"))


@seeded
@given(
    st.text("oooEL", min_size=1, max_size=14),
    st.integers(1, 2),
    st.integers(1, 7),
    st.integers(1, 4),
)
def test_a_view_stops_at_the_end_of_its_episode_and_at_the_newest_step(script, envs, slots, n):
    with replay(script, envs, slots, n, batch_size=12) as routine:
        calls = watch(routine.learner.trainer, "update")
        for _ in script:
            routine.advance()
            routine.take_episodes()
    assert len(calls) == len(script)
    for newest, (batch, _) in enumerate(calls):
        for i, (copy, first, _) in enumerate(batch.obs[0].int().tolist()):
            assert max(0, newest + 1 - slots) <= first <= newest
            last = first
            while last - first + 1 < n and last < newest and end_of(script, copy, last) == "o":
                last += 1
            span = last - first + 1
            assert batch.span[0, i] == span
            assert batch.rewards[0, i].tolist() == [*range(first + 1, last + 2), *[0] * (n - span)]
            assert batch.next_obs[0, i].tolist() == [copy, first + 1, 1]
            assert batch.last_obs[0, i].tolist() == [copy, last + 1, 1]
            assert batch.terminated[0, i] == (end_of(script, copy, first) == "E")
            assert batch.last_terminated[0, i] == (end_of(script, copy, last) == "E")


def test_draws_are_uniform_over_what_the_buffer_holds():
    with replay("o" * 7, num_envs=2, slots=5, n_steps=1, batch_size=5000) as routine:
        calls = watch(routine.learner.trainer, "update")
        for _ in range(7):
            routine.advance()
    for newest, held in ((2, range(3)), (6, range(2, 7))):
        drawn, counts = calls[newest][0].obs[0, :, :2].unique(dim=0, return_counts=True)
        assert drawn.tolist() == [[copy, step] for copy in (0, 1) for step in held]
        torch.testing.assert_close(
            counts / 5000, torch.ones(len(counts)) / len(counts), atol=0.025, rtol=0
        )
