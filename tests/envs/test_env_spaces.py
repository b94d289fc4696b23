"""Observations of every kind arrive flat, and actions reach the env as members of its space."""

import numpy as np
import pytest
from env_grids import env_settings, grid, step
from gymnasium import spaces

from rlrun.envs.make import inspect_env
from rlrun.envs.spaces import action_decoder

both_backends = pytest.mark.parametrize("backend", ["gymnasium", "async"])
NESTED = spaces.Dict(
    a=spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(1)]), b=spaces.Box(0, 9)
)


@pytest.mark.parametrize(
    ("space", "obs", "shape", "flat"),
    [
        (
            spaces.Box(0, 9, (2, 2), np.float64),
            np.array([[1.0, 2], [3, 4]]).T,
            (2, 2),
            [1, 3, 2, 4],
        ),
        (spaces.Box(0, 9, (2,), np.int64), [1, 2], (2,), [1, 2]),
        (spaces.Box(0, 9, ()), np.float64(2.5), (), [2.5]),
        (spaces.Box(0, 9, (1,)), 3, (1,), [3]),
        (spaces.Box(0, 255, (2,), np.uint8), np.uint8([0, 255]), (2,), [0, 255]),
        (spaces.Box(0, 1, (1, 2), np.uint8), np.uint8([[0, 1]]), (1, 2), [0, 1]),
        (spaces.Discrete(3), np.int64(2), (3,), [0, 0, 1]),
        (spaces.Discrete(3, start=-1), -1, (3,), [1, 0, 0]),
        (spaces.MultiDiscrete([3, 2], start=[-1, 0]), np.array([0, 0]), (5,), [0, 1, 0, 1, 0]),
        (spaces.MultiBinary([2, 2]), np.eye(2, dtype=np.int8), (4,), [1, 0, 0, 1]),
        (NESTED, {"b": np.float32([7]), "a": (1, np.int8([1]))}, (4,), [0, 1, 1, 7]),
    ],
)
def test_observations_become_flat_float32(space, obs, shape, flat):
    with grid("probe_envs:Spaces-v0", kwargs={"observation_space": space, "obs": obs}) as envs:
        assert envs.spec.obs_shape == shape
        assert envs.obs.dtype == np.float32
        assert envs.obs[1, 1].tolist() == flat
        step(envs, 0)
        assert envs.next_obs[1, 1].tolist() == flat


@both_backends
def test_images_stay_uint8(backend):
    with grid("probe_envs:ImageObs-v0", [[0]], backend=backend) as envs:
        assert envs.spec.is_image
        assert envs.obs.dtype == np.uint8
        picture = envs.obs.reshape(envs.spec.obs_shape)
        assert picture.shape == (8, 8, 3)
        assert picture[0, :, 0].tolist() == [0] * 4 + [255] * 4


@both_backends
def test_a_reused_array_does_not_leak_the_reset_into_next_obs(backend):
    with grid("probe_envs:ReusedArray-v0", [[0]], backend=backend) as envs:
        assert envs.obs.ravel().tolist() == [1, 0, 0]
        step(envs, 1)
        step(envs, 1)
        assert envs.next_obs.ravel().tolist() == [0, 1, 1]
        assert envs.obs.ravel().tolist() == [-1, 0, 0]
        assert (envs.reward.item(), envs.terminated.item()) == (1, True)


@both_backends
def test_a_discrete_space_may_start_below_zero(backend):
    with grid("probe_envs:ShiftedDiscrete-v0", backend=backend) as envs:
        sent = set()
        for _ in range(10):
            action = envs.obs.argmax(-1, keepdims=True) - 1
            sent.update(action.ravel().tolist())
            step(envs, action)
            assert (envs.reward == 1).all()
        assert sent == {-1, 0, 1}
        assert not envs.errors
        step(envs, 2)
        assert set(envs.errors) == {0, 1}


@both_backends
@pytest.mark.parametrize(
    ("probe", "action", "reward"),
    [
        ("OffCentre", [0.25, 7], 1),
        ("OffCentre", [0, -5], 1 - 0.25**2 - 0.8**2),
        ("OffCentre", [1, 10], 1 - 0.75**2 - 0.2**2),
        ("Unbounded", [2e30], -1e60),
        ("MultiDiscreteAction", [1, 0], 1),
        ("MultiBinaryAction", [0, 1, 1], 1),
    ],
)
def test_action_components_arrive_in_order(backend, probe, action, reward):
    with grid(f"probe_envs:{probe}-v0", [[0]], backend=backend) as envs:
        step(envs, action)
        assert not envs.errors
        assert envs.reward.item() == pytest.approx(reward)


@pytest.mark.parametrize(
    ("space", "action", "expected"),
    [
        (spaces.Box(-0.1, 0.1, (2,), np.float64), [-0.1, 0.1], [-0.1, 0.1]),
        (spaces.Box(-3, 3, (3,), np.int32), [-1.6, 0.4, 2.7], [-2, 0, 3]),
        (spaces.Box(0, 255, (1,), np.uint8), [254.9], [255]),
        (spaces.Box(-1, 1, (1,), np.float16), [0.5], [0.5]),
        (spaces.Box(0, 9, (2, 2)), [1, 2, 3, 4], [[1, 2], [3, 4]]),
        (spaces.Box(0, 9, ()), [4], 4),
        (spaces.Discrete(3, start=-1), [-1], -1),
        (spaces.MultiDiscrete([[2, 3]], np.int32, start=[[-1, 0]]), [-1, 2], [[-1, 2]]),
        (spaces.MultiBinary([2, 1]), [1, 0], [[1], [0]]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_an_action_is_in_its_space_and_outlives_the_buffer(space, action, expected):
    buffer = np.float32([[action, action]])
    _, decoded = action_decoder(space)(buffer)
    buffer[:] = 0
    assert space.contains(decoded)
    assert np.asarray(decoded).tolist() == expected


def test_a_task_describes_its_env():
    spec = inspect_env(env_settings("CartPole-v1"))
    assert (spec.obs_shape, spec.action_space) == ((4,), spaces.Discrete(2))
    assert (spec.max_episode_steps, spec.reward_threshold) == (500, 475)
    assert inspect_env(env_settings("CartPole")).max_episode_steps == 500
    assert inspect_env(env_settings("probe_envs:Endless-v0")).max_episode_steps is None
