"""What an env returns is checked against its spaces, and ordinary looseness is let through."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from env_grids import env_settings, grid, step
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten
from hypothesis import given, settings
from hypothesis import strategies as st

from rlrun.envs.contract import Breach, obs_reader
from rlrun.envs.trial import try_env
from rlrun.errors import Refusal

VECTOR, PIXELS = Box(-1, 1, (3,)), Box(0, 255, (2, 2), np.uint8)
OBS = np.zeros(3, np.float32)

plain_spaces = st.sampled_from(
    [VECTOR, PIXELS, Box(0, 9, (), int), Discrete(3, start=-1), MultiBinary((2, 2))]
) | st.just(MultiDiscrete([[2, 3], [4, 2]], start=[[0, -1], [5, 0]]))
nested_spaces = st.recursive(
    plain_spaces,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(Dict)
    ),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(nested_spaces, st.integers(0, 99))
def test_a_member_of_any_space_is_read_as_gymnasium_flattens_it(space, seed):
    space.seed(seed)
    obs = space.sample()
    assert obs_reader(space)(obs).ravel().tolist() == flatten(space, obs).tolist()


@pytest.mark.parametrize(
    ("space", "obs", "flat"),
    [
        (VECTOR, np.array([0.5, 1.01, -7]), [0.5, 1.01, -7]),
        (VECTOR, [1, True, 0.5], [1, 1, 0.5]),
        (VECTOR, np.ones((3, 1), int), [1, 1, 1]),
        (VECTOR, np.array([1, 0.5, True], object), [1, 0.5, 1]),
        (VECTOR, torch.ones(3, requires_grad=True), [1, 1, 1]),
        (Box(0, 1, (1,)), 0.25, [0.25]),
        (PIXELS, np.full((2, 2), 25.5 * 9), [229] * 4),
        (PIXELS, np.eye(2), [1, 0, 0, 1]),
        (Discrete(2), True, [0, 1]),
        (Discrete(2), np.array([1.0]), [0, 1]),
        (MultiDiscrete([2, 2]), (1, 0), [0, 1, 1, 0]),
        (Dict(a=Discrete(2)), {"a": 0, "debug": "text"}, [1, 0]),
    ],
)
def test_what_loses_nothing_is_let_through(space, obs, flat):
    assert obs_reader(space)(obs).ravel().tolist() == flat


@pytest.mark.parametrize(
    ("space", "obs", "cause"),
    [
        (VECTOR, np.zeros(1), "its shape is (1,), not (3,)"),
        (VECTOR, 0.5, "its shape is (), not (3,)"),
        (Box(0, 1, (2, 3)), np.zeros((3, 2)), "its shape is (3, 2)"),
        (VECTOR, None, "returned None"),
        (VECTOR, [0, None, 0], "not an array of numbers"),
        (VECTOR, ["1", "2", "3"], "not an array of numbers"),
        (VECTOR, [[1, 2], 3, 4], "not an array of numbers"),
        (VECTOR, VECTOR, "not an array of numbers"),
        (PIXELS, np.full((2, 2), 0.9), "from 0.9 to 0.9, do not survive as uint8"),
        (PIXELS, np.full((2, 2), 256), "do not survive"),
        (PIXELS, np.full((2, 2), -1), "do not survive"),
        (PIXELS, np.full((2, 2), np.nan), "do not survive"),
        (Box(0, 9, (1,), int), [0.5], "not whole"),
        (Discrete(3), 3, "from 0 to 2"),
        (Discrete(3), -1, "from 0 to 2"),
        (Discrete(3), 1.5, "not whole"),
        (Discrete(3), np.array([0, 1]), "its shape is (2,)"),
        (MultiDiscrete([3, 4]), np.array([3, 0]), "from [0 0] to [2 3]"),
        (MultiBinary(2), [0, 2], "from 0 to 1"),
        (Dict(a=VECTOR), {"b": OBS}, "the parts ['a']"),
        (Dict(a=Tuple([VECTOR, PIXELS])), {"a": (OBS, np.eye(2) / 2)}, "observation['a'][1]"),
        (Tuple([Discrete(2)]), (0, 1), "the parts [0]"),
    ],
)
def test_what_numpy_would_silently_change_is_a_breach(space, obs, cause):
    with pytest.raises(Breach, match="declare an observation_space") as caught:
        obs_reader(space)(obs)
    assert cause in str(caught.value)


class Canned(gym.Env):
    observation_space, action_space = VECTOR, Discrete(2)

    def __init__(self, reset=(OBS, {}), step=(OBS, 1.0, False, False, {})):
        self.on_reset, self.on_step = reset, step

    def reset(self, seed=None, options=None):
        return self.on_reset

    def step(self, action):
        return self.on_step


class Seedless(Canned):
    def reset(self):
        return OBS


gym.register("Canned-v0", Canned)
gym.register("LimitedCanned-v0", Canned, max_episode_steps=9)
gym.register("Seedless-v0", Seedless)


@pytest.mark.parametrize("env_id", ["Canned-v0", "LimitedCanned-v0"])
@pytest.mark.parametrize(
    ("kwargs", "cause"),
    [
        ({"reset": OBS}, "from reset, as in the old Gym API"),
        ({"reset": (0.5, 0.5)}, "returned (0.5, 0.5) from reset"),
        ({"reset": None}, "returned None from reset"),
        ({"reset": (OBS[:2], {})}, "its shape is (2,)"),
        ({"step": (OBS, 1.0, True, {})}, "expected 5, got 4"),
        ({"step": None}, "must return (observation, reward, terminated, truncated, info)"),
        ({"step": (OBS, None, False, False, {})}, "the reward None"),
        ({"step": (OBS, OBS, False, False, {})}, "Return one number"),
        ({"step": (OBS, 1.0, False, {}, {})}, "{} as truncated"),
        ({"step": (OBS, False, 0.5, False, {})}, "0.5 as terminated"),
    ],
)
def test_a_trial_refuses_an_env_of_another_form(env_id, kwargs, cause):
    with pytest.raises(Refusal, match=env_id) as caught:
        try_env(env_settings(env_id, kwargs=kwargs), several=False)
    assert cause in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_reset_that_takes_no_seed_is_refused():
    with pytest.raises(Refusal, match=r"old Gym's.*reset\(self, \*, seed=None"):
        try_env(env_settings("Seedless-v0"), several=False)


@pytest.mark.parametrize("reward", [3, np.float32(3), np.array([3.0]), [[3]], torch.tensor(3.0)])
@pytest.mark.parametrize("ended", [1, np.True_, np.array([True])])
def test_rewards_and_flags_may_be_any_one_number(reward, ended):
    with grid("Canned-v0", [[0]], kwargs={"step": (OBS, reward, ended, None, {})}) as envs:
        step(envs, 0)
        assert (envs.reward.item(), envs.terminated.item(), envs.truncated.item()) == (
            3,
            True,
            False,
        )


def test_text_for_a_switch_is_refused():
    with pytest.raises(Refusal, match="is_slippery=n is text"):
        try_env(env_settings("FrozenLake-v1", kwargs={"is_slippery": "n"}), several=False)


def test_a_module_that_python_s_own_hides_is_named(tmp_path, monkeypatch):
    (tmp_path / "sched.py").touch()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Refusal, match=r"sched\.py is never imported"):
        try_env(env_settings("sched:Jobs-v0"), several=False)
