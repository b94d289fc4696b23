"""Saving where the envs stand, and going on from there in new ones."""

import io

import numpy as np
import pytest
from env_grids import CLASSIC, grid, outputs, rollout, step

from rlrun.envs import gym_envs

NEEDS = {"LunarLander-v3": "Box2D", "Hopper-v5": "mujoco"}


def through_a_file(position):
    file = io.BytesIO()
    np.savez(file, **position)
    file.seek(0)
    return dict(np.load(file, allow_pickle=False))


@pytest.mark.parametrize("steps", [0, 7, 130])
@pytest.mark.parametrize(
    ("env_id", "changes"),
    [
        *[(env_id, {"max_episode_steps": 50}) for env_id in CLASSIC],
        ("CartPole-v1", {"max_episode_steps": 1}),
        ("CartPole-v1", {"backend": "gymnasium"}),
        ("Pendulum-v1", {"backend": "async", "max_episode_steps": 50}),
        ("FrozenLake-v1", {}),
        ("probe_envs:ShiftedDiscrete-v0", {}),
        ("LunarLander-v3", {"kwargs": {"enable_wind": True}, "randomize": {"gravity": (-11, -5)}}),
        ("Hopper-v5", {}),
    ],
)
def test_restored_envs_go_on_as_the_saved_ones_do(env_id, changes, steps):
    if env_id in NEEDS:
        pytest.importorskip(NEEDS[env_id])
    with grid(env_id, **changes) as first, grid(env_id, **changes) as second:
        rollout(first, steps)
        saved, obs = [first.save(member) for member in (0, 1)], first.obs.copy()
        expected = rollout(first, 60, seed=1)
        for member, position in enumerate(saved):
            assert second.restore(member, through_a_file(position)).lost == [False, False]
        assert (second.obs == obs).all()
        for member, position in enumerate(saved):
            np.testing.assert_equal(second.save(member), position)
        assert rollout(second, 60, seed=1) == expected
        assert not second.errors


@pytest.mark.parametrize("backend", ["auto", "gymnasium", "async"])
def test_restoring_one_member_leaves_the_others(backend):
    with grid("CartPole-v1", backend=backend) as envs:
        rollout(envs, 30)
        position = envs.save(1)
        envs.reset()
        before = outputs(envs, 0)
        assert envs.restore(1, position) == ([False, False], [])
        assert outputs(envs, 0) == before


@pytest.mark.parametrize("backend", ["gymnasium", "async"])
def test_a_replay_that_goes_astray_begins_a_new_episode(backend):
    changes = {"backend": backend, "max_episode_steps": 10}
    with grid("Pendulum-v1", **changes) as envs:
        rollout(envs, 25)
        position = envs.save(0)
        fourth_start = rollout(envs, 5, where=0)[-1]["obs"]
    with grid("Pendulum-v1", kwargs={"g": 3.0}, **changes) as envs:
        assert envs.restore(0, position).lost == [True, True]
        assert envs.obs[0].tolist() == fourth_start
        cuts = [seen["truncated"] for seen in rollout(envs, 10, where=(0, 0))]
        assert cuts == [False] * 9 + [True]


def test_an_endless_episode_is_recorded_only_up_to_the_cap(monkeypatch):
    monkeypatch.setattr(gym_envs, "MAX_REPLAY_STEPS", 10)
    with grid("probe_envs:Endless-v0", [[0]]) as envs:
        rollout(envs, 9)
        short = envs.save(0)
        rollout(envs, 100)
        long = envs.save(0)
        assert long["0.actions"].size == 10
        for position, exact in [(short, True), (long, False)]:
            envs.reset()
            assert envs.restore(0, position).lost == [not exact]


def test_a_member_whose_process_died_can_still_be_saved():
    changes = {"backend": "async", "kwargs": {"at_step": 1, "only_seed": 0}}
    with grid("probe_envs:Exits-v0", **changes) as envs:
        step(envs, 0)
        position = through_a_file(envs.save(0))
    with grid("probe_envs:Exits-v0", **changes) as envs:
        assert envs.restore(0, position).lost == [True, False]
        assert envs.obs[0].tolist() == [[0], [1]]
        assert not envs.errors
