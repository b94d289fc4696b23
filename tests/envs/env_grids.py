"""Shorthand for the env tests."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from rlrun.envs.make import inspect_env, make_envs
from rlrun.settings import EnvSettings

CLASSIC = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
OUTPUTS = ("obs", "next_obs", "reward", "terminated", "truncated")


def env_settings(env_id, **changes):
    plain = EnvSettings(env_id, {}, 1, (), None, {}, False, False, 1.0, "auto")
    return replace(plain, **changes)


@contextmanager
def grid(env_id, seeds=((0, 1), (2, 3)), **changes):
    settings = env_settings(env_id, **changes)
    envs = make_envs(settings, inspect_env(settings), seeds)
    try:
        envs.reset()
        yield envs
    finally:
        envs.close()


def step(envs, action, active=None):
    """Step with an action that broadcasts to the grid, and return the mask as it was left."""
    shape = envs.reward.shape
    active = np.ones(shape, bool) if active is None else np.array(active, bool)
    action = np.atleast_1d(np.asarray(action, np.float32))
    envs.step(np.broadcast_to(action, (*shape, action.shape[-1])).copy(), active)
    return active


def random_action(envs, rng):
    space, shape = envs.spec.action_space, envs.reward.shape
    if isinstance(space, spaces.Discrete):
        return (space.start + rng.integers(space.n, size=(*shape, 1))).astype(np.float32)
    return rng.uniform(space.low, space.high, (*shape, *space.shape)).astype(np.float32)


def outputs(envs, where=...):
    """All that a step writes, as nested lists."""
    return {name: getattr(envs, name)[where].tolist() for name in OUTPUTS}


def rollout(envs, steps, seed=0, where=...):
    rng, seen = np.random.default_rng(seed), []
    for _ in range(steps):
        step(envs, random_action(envs, rng))
        seen.append(outputs(envs, where))
    return seen
