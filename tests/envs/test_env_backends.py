"""What every backend promises: same-step resets, masks, seeds and contained failures."""

import gymnasium as gym
import numpy as np
import pytest
from env_grids import CLASSIC, grid, outputs, random_action, rollout, step

from rlrun.envs.contract import Breach

every_backend = pytest.mark.parametrize("backend", ["auto", "gymnasium", "async"])
any_env_backends = pytest.mark.parametrize("backend", ["gymnasium", "async"])


@every_backend
def test_a_copy_follows_a_plain_env_seeded_once(backend):
    env, rng, ends = gym.make("CartPole-v1", max_episode_steps=20), np.random.default_rng(0), set()
    with grid("CartPole-v1", [[3, 0]], backend=backend, max_episode_steps=20) as envs:
        obs, _ = env.reset(seed=0)
        for _ in range(150):
            assert envs.obs[0, 1].tolist() == obs.tolist()
            action = random_action(envs, rng)
            step(envs, action)
            obs, reward, terminated, truncated, _ = env.step(int(action[0, 1, 0]))
            assert envs.next_obs[0, 1].tolist() == obs.tolist()
            assert envs.reward[0, 1] == reward
            assert (envs.terminated[0, 1], envs.truncated[0, 1]) == (terminated, truncated)
            if terminated or truncated:
                ends.add(terminated)
                obs, _ = env.reset()
    assert ends == {True, False}


@any_env_backends
@pytest.mark.parametrize("num_envs", [1, 3])
def test_no_transition_links_two_episodes(backend, num_envs):
    with grid("probe_envs:ThreeSteps-v0", [range(num_envs)], backend=backend) as envs:
        for obs, next_obs in [(0, 1), (1, 2), (2, 3)] * 3:
            assert (envs.obs == obs).all()
            step(envs, 0)
            assert (envs.next_obs == next_obs).all()
            assert (envs.reward == 1).all()
            assert (envs.terminated == (next_obs == 3)).all()
            assert not envs.truncated.any()


@every_backend
def test_a_masked_copy_waits_where_it_is(backend):
    with grid("Pendulum-v1", backend=backend, max_episode_steps=3) as envs:
        unmasked = [(step(envs, 1), outputs(envs, (0, 1)))[1] for _ in range(5)]
        envs.reset()
        for expected in unmasked:
            step(envs, 1)
            assert outputs(envs, (0, 1)) == expected
            others = envs.obs[1].copy()
            mask = [[True, False], [True, True]]
            assert step(envs, -1, mask).tolist() == mask
            assert outputs(envs, (0, 1)) == expected
            assert (envs.obs[1] != others).any()


@every_backend
def test_reset_gives_the_same_start_again(backend):
    with grid("CartPole-v1", backend=backend) as envs:
        start, first = envs.obs.copy(), rollout(envs, 60)
        envs.reset()
        assert (envs.obs == start).all()
        assert rollout(envs, 60) == first


@every_backend
def test_each_copy_has_the_stream_of_its_own_seed(backend):
    with grid("CartPole-v1", [[0, 1], [2, 0]], backend=backend, max_episode_steps=1) as envs:
        starts = np.array([seen["obs"] for seen in rollout(envs, 20)])
    assert (starts[:, 0, 0] == starts[:, 1, 1]).all()
    assert len(np.unique(starts)) == 3 * 20 * 4


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("env_id", "backend"),
    [(env_id, backend) for env_id in CLASSIC for backend in ("auto", "gymnasium")]
    + [("Pendulum-v1", "async")],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_non_finite_action_fails_only_its_member(env_id, backend, bad):
    with grid(env_id, backend=backend) as envs:
        step(envs, 1)
        healthy = outputs(envs, 1)
        envs.reset()
        active = step(envs, [[[1], [bad]], [[1], [1]]])
        assert active.tolist() == [[False, False], [True, True]]
        assert {member: type(e) for member, e in envs.errors.items()} == {0: FloatingPointError}
        assert outputs(envs, 1) == healthy
        assert np.isfinite(envs.obs).all()


@every_backend
def test_a_masked_copy_may_have_any_action(backend):
    with grid("CartPole-v1", backend=backend) as envs:
        step(envs, [[[np.nan], [1]], [[1], [1]]], [[False, True], [True, True]])
        assert not envs.errors
        assert envs.reward.tolist() == [[0, 1], [1, 1]]


@any_env_backends
def test_an_env_that_raises_fails_only_its_member(backend):
    kwargs = {"at_step": 2, "only_seed": 0}
    with grid("probe_envs:Raises-v0", backend=backend, kwargs=kwargs) as envs:
        assert step(envs, 0).all()
        active = step(envs, 0)
        assert active.tolist() == [[False, False], [True, True]]
        assert list(envs.errors) == [0]
        assert repr(envs.errors[0]) == "RuntimeError('the probe broke at step 2')"
        step(envs, 0, active)
        assert envs.terminated[1].all()
        envs.reset()
        assert not envs.errors


@any_env_backends
def test_an_env_that_raises_on_reset_is_reported(backend):
    kwargs = {"obs": np.zeros(7)}
    with grid("probe_envs:Spaces-v0", backend=backend, kwargs=kwargs) as envs:
        assert [type(envs.errors[member]) for member in (0, 1)] == [Breach, Breach]


@any_env_backends
@pytest.mark.parametrize(("probe", "name"), [("NanObs", "next_obs"), ("NanReward", "reward")])
def test_a_nan_from_an_env_stays_in_its_slot(backend, probe, name):
    kwargs = {"at_step": 1, "only_seed": 2}
    with grid(f"probe_envs:{probe}-v0", backend=backend, kwargs=kwargs) as envs:
        step(envs, 0)
        assert np.isnan(getattr(envs, name)).ravel().tolist() == [False, False, True, False]
