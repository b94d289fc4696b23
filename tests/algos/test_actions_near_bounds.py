"""The general defaults of `sac` find a best action that lies near the bounds."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from algo_support import advance_to
from gymnasium.spaces import Box
from support import plan, started

LOW, HIGH = np.float32([0, -5]), np.float32([1, 10])
BEST = np.float32([0.9, -0.9])  # times the context, in half action ranges from the middle


def scaled(action):
    return 2 * (action - LOW) / (HIGH - LOW) - 1


class NearBounds(gym.Env):
    """One step, which observes a context of -1 or 1 and costs the squared miss."""

    observation_space, action_space = Box(-1, 1, (1,)), Box(LOW, HIGH)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.context = np.float32([self.np_random.choice([-1, 1])])
        return self.context, {}

    def step(self, action):
        cost = np.square(scaled(action) - BEST * self.context).mean()
        return self.context, -float(cost), True, False, {}


gym.register("NearBounds-v0", NearBounds)


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 5), marks=pytest.mark.slow)])
def test_sac_arrives_within_4000_steps(seeds):
    """A temperature that starts at the rewards' own size leaves the actions near 0.5."""
    line = ("algo=sac", "env.id=NearBounds-v0", "total_steps=4000", "engine=eager", "device=cpu")
    with started(*(plan(*line, f"seed={seed}") for seed in seeds)) as routine:
        advance_to(routine, 4000)
    contexts = torch.tensor([[-1.0], [1.0]]).expand(len(seeds), 2, 1)
    actions = scaled(routine.learner(contexts).numpy())
    np.testing.assert_allclose(actions, BEST * contexts.numpy(), atol=0.05)
