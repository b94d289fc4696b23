"""The kernels against Gymnasium's own code, and when they are chosen."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from env_grids import CLASSIC, OUTPUTS, env_settings, grid, outputs, random_action, rollout, step

from rlrun.envs.make import inspect_env

SEEDS = ((0, 1), (2**32 - 1, 2**63 + 5))


def pump(envs, rng):
    """Member 0 acts at random. Member 1 pushes the way it is moving, to reach walls and goals."""
    action = random_action(envs, rng)
    push = np.sign(envs.obs[1, :, -1:])
    space = envs.spec.action_space
    if isinstance(space, gym.spaces.Discrete):
        action[1] = np.where(push > 0, space.n - 1, 0)
    else:
        action[1] = np.where(push > 0, space.high, space.low)
    return action


def compare(env_id, steps, **changes):
    """Demand equal bits on every step. Returns the counts of terminations and truncations."""
    rng, ends = np.random.default_rng(0), np.zeros(2, int)
    with (
        grid(env_id, SEEDS, **changes) as kernel,
        grid(env_id, SEEDS, backend="gymnasium", **changes) as reference,
    ):
        assert kernel.spec.is_numba and not reference.spec.is_numba
        assert outputs(kernel) == outputs(reference)
        for count in range(steps):
            action = pump(reference, rng)
            step(kernel, action)
            step(reference, action)
            assert outputs(kernel) == outputs(reference), f"step {count}"
            ends += reference.terminated.sum(), reference.truncated.sum()
    return ends


@pytest.mark.parametrize("env_id", [*CLASSIC, "CartPole-v0"])
def test_whole_episodes_equal_gymnasium(env_id):
    terminations, truncations = compare(env_id, 1100)
    assert terminations > 0 or env_id == "Pendulum-v1"
    assert truncations > 0 or env_id.startswith("CartPole")


@pytest.mark.parametrize("env_id", CLASSIC)
def test_hundreds_of_resets_equal_gymnasium(env_id):
    assert compare(env_id, 600, max_episode_steps=2).tolist() == [0, 4 * 300]


@pytest.mark.slow
@pytest.mark.parametrize("env_id", CLASSIC)
def test_a_long_run_equals_gymnasium(env_id):
    compare(env_id, 30_000)


def test_reset_rewinds_past_a_block_of_starts():
    with grid("CartPole-v1", max_episode_steps=1) as envs:
        first = rollout(envs, 300)
        envs.reset()
        assert rollout(envs, 300) == first


@pytest.mark.parametrize(
    "changes",
    [
        {"kwargs": {"g": 5.0}},
        {"randomize": {"g": (9.0, 11.0)}},
        {"wrappers": ({"_target_": "gymnasium.wrappers.ClipReward", "min_reward": -1},)},
        {"backend": "async"},
    ],
)
def test_a_changed_task_gets_no_kernel(changes):
    assert not inspect_env(env_settings("Pendulum-v1", **changes)).is_numba


@pytest.mark.parametrize(
    "spec",
    [
        {"entry_point": "probe_envs:Bandit"},
        {"entry_point": gym.spec("Pendulum-v1").entry_point, "kwargs": {"g": 1.0}},
    ],
)
def test_an_id_registered_anew_gets_no_kernel(spec, monkeypatch):
    monkeypatch.setitem(
        gym.registry, "Pendulum-v1", gym.envs.registration.EnvSpec("Pendulum-v1", **spec)
    )
    assert not inspect_env(env_settings("Pendulum-v1")).is_numba


def test_the_arrays_are_overwritten_in_place():
    with grid("CartPole-v1") as envs:
        before = [getattr(envs, name) for name in OUTPUTS]
        rollout(envs, 50)
        envs.reset()
        envs.restore(0, envs.save(0))
        assert all(getattr(envs, name) is old for name, old in zip(OUTPUTS, before, strict=True))


def test_a_second_process_loads_the_kernel_and_a_damaged_cache_is_rebuilt(tmp_path):
    script = (
        "from env_grids import grid\n"
        "with grid('MountainCar-v0') as envs: print(len(envs._step.stats.cache_hits))"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parent)}

    def hits():
        return int(subprocess.check_output([sys.executable, "-c", script], env=env))

    assert hits() == 0
    (compiled,) = tmp_path.rglob("*.nbc")
    compiled.write_bytes(compiled.read_bytes()[:100])
    assert [hits(), hits()] == [0, 1]
