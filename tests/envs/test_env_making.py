"""From settings to envs: kwargs, wrappers and randomising, and the refusal of what cannot work."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from env_grids import env_settings, grid, rollout, step
from gymnasium import spaces

from rlrun.envs.make import inspect_env, make_env
from rlrun.errors import Refusal


def wrapper(name, **kwargs):
    return {"_target_": f"gymnasium.wrappers.{name}", **kwargs}


def refusal(env_id, **changes):
    with pytest.raises(Refusal) as caught:
        inspect_env(env_settings(env_id, **changes))
    message = str(caught.value)
    assert "\n" not in message
    assert len(message) < 300
    return message


def run_python(script, folder):
    path = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    return subprocess.run(
        [sys.executable, "-c", path + script],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )


def test_each_copy_draws_its_own_kwargs_from_its_seed():
    settings = env_settings("Pendulum-v1", kwargs={"g": 1.0}, randomize={"g": (8.0, 12.0)})
    drawn = [make_env(settings, seed).unwrapped.g for seed in range(50)]
    assert len(set(drawn)) == 50
    assert 8 <= min(drawn) < 8.5 and 11.5 < max(drawn) <= 12
    assert make_env(settings, 7).unwrapped.g == drawn[7]
    assert drawn[7] != np.random.default_rng(7).uniform(8, 12), "the resets' own stream"


@pytest.mark.parametrize("backend", ["auto", "async"])
def test_a_grid_is_randomised_as_single_copies_are(backend):
    randomize = {"g": (2.0, 20.0)}
    with grid("Pendulum-v1", [[4, 5]], backend=backend, randomize=randomize) as envs:
        step(envs, 0)
        for index, seed in enumerate([4, 5]):
            g = make_env(env_settings("Pendulum-v1", randomize=randomize), seed).unwrapped.g
            env = gym.make("Pendulum-v1", g=g)
            env.reset(seed=seed)
            assert envs.obs[0, index].tolist() == env.step(np.float32([0]))[0].tolist()


@pytest.mark.parametrize("backend", ["auto", "async"])
def test_wrappers_apply_in_order_and_shape_the_task(backend):
    wrappers = (
        wrapper("FrameStackObservation", stack_size=3),
        wrapper("ClipReward", min_reward=2),
        wrapper("ClipReward", max_reward=0.5),
    )
    with grid("probe_envs:ThreeSteps-v0", [[0]], backend=backend, wrappers=wrappers) as envs:
        assert envs.spec.obs_shape == (3, 1)
        last = rollout(envs, 2, where=(0, 0))[-1]
        assert (last["obs"], last["reward"]) == ([0, 1, 2], 0.5)


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        ({}, 5),
        ({"max_episode_steps": 8}, 8),
        ({"wrappers": (wrapper("TimeLimit", max_episode_steps=3),)}, 3),
        ({"wrappers": (wrapper("TimeLimit", max_episode_steps=9),)}, 5),
    ],
)
def test_the_task_states_the_limit_that_applies(changes, limit):
    with grid("probe_envs:Forever-v0", [[0]], **changes) as envs:
        assert envs.spec.max_episode_steps == limit
        cuts = [seen["truncated"] for seen in rollout(envs, limit, where=(0, 0))]
        assert cuts == [False] * (limit - 1) + [True]


@pytest.mark.parametrize(
    ("env_id", "words"),
    [
        ("CartPol-v1", "Did you mean CartPole-v1?"),
        ("cartpole", "Did you mean CartPole-v1?"),
        ("cartpole-v0", "Did you mean CartPole-v0?"),
        ("Hoper", "Did you mean Hopper-v5?"),
        ("Corridor-v0", "Did you mean rlrun/Corridor-v0?"),
        ("Cart Pole!", "Did you mean CartPole-v1?"),
        ("", "rlrun list"),
        ("qqqqqqqq", "my_module:MyEnv-v0"),
        ("ALE/Pong-v5", "name the module that registers it"),
        ("rlrn/Corridor-v0", "Did you mean rlrun/Corridor-v0?"),
        ("CartPole-v9", "Use env.id=CartPole-v1."),
        ("LunarLander-v2", "Use env.id=LunarLander-v3."),
        ("Hopper-v3", "Use env.id=Hopper-v5."),
        ("probe_envs:Bandit-v1", "Use env.id=probe_envs:Bandit-v0."),
        ("probe_envs:Bandid-v0", "Bandit-v0?"),
        ("probe_envs:qqqqqqqq", "must call gymnasium.register"),
        ("no_such_module:Env-v0", "no_such_module, which was not found"),
        ("no_such_package.envs:Env-v0", "no_such_package.envs, which was not found"),
    ],
)
def test_a_wrong_id_is_refused_with_the_fix(env_id, words):
    assert words in refusal(env_id)


@pytest.mark.parametrize(
    ("source", "words"),
    [("import no_such_library", "no_such_library"), ("1 / 0", "ZeroDivisionError")],
)
def test_a_module_that_breaks_is_not_called_missing(source, words, tmp_path, monkeypatch):
    (tmp_path / "broken_env.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    message = refusal("broken_env:Env-v0")
    assert "importing it raised" in message
    assert words in message


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"kwargs": {"gg": 1}}, "env.kwargs.gg is not an argument of Pendulum-v1. Did you mean g?"),
        ({"kwargs": {"xyz": 1}}, "It takes: render_mode, g."),
        ({"randomize": {"gg": (1, 2)}}, "env.randomize.gg is not an argument"),
        ({"randomize": {"g": (2, 1)}}, "must be [low, high]"),
        ({"wrappers": ({"stack_size": 2},)}, "needs a _target_"),
        ({"wrappers": (wrapper("FrameStack"),)}, "Did you mean FrameStackObservation?"),
        ({"wrappers": ({"_target_": "no_such_module.Wrapper"},)}, "cannot import no_such_module"),
        ({"wrappers": (wrapper("FrameStackObservation"),)}, "stack_size"),
        ({"wrappers": ({"_target_": "builtins.repr"},)}, "must return an env"),
    ],
)
def test_bad_options_are_refused(changes, words):
    assert words in refusal("Pendulum-v1", **changes)


@pytest.mark.parametrize(("ends", "bad"), [((-13.0, -5.0), -13.0), ((-10.0, 1.0), 1.0)])
def test_both_ends_of_a_range_are_tried(ends, bad):
    pytest.importorskip("Box2D")
    assert f"gravity={bad}" in refusal("LunarLander-v3", randomize={"gravity": ends})


def test_an_old_version_is_not_blamed_on_a_missing_extra():
    pytest.importorskip("mujoco", minversion="3")
    assert "Use env.id=Pusher-v5." in refusal("Pusher-v4")


def test_randomising_may_not_change_the_spaces():
    assert "must share" in refusal("probe_envs:Bandit-v0", randomize={"continuous": (0, 1)})


@pytest.mark.parametrize(
    ("kwargs", "words"),
    [
        ({"observation_space": spaces.Dict(a=spaces.Text(5))}, "a Text observation"),
        ({"observation_space": spaces.Sequence(spaces.Discrete(2))}, "a Sequence observation"),
        ({"observation_space": None}, "must set self.observation_space"),
        ({"action_space": spaces.Tuple([spaces.Discrete(2)])}, "Tuple actions"),
    ],
)
def test_unsupported_spaces_are_refused(kwargs, words):
    assert words in refusal("probe_envs:Spaces-v0", kwargs=kwargs)


def test_a_missing_extra_names_its_command_and_no_refusal_loads_a_heavy_library(tmp_path):
    script = """
sys.modules["Box2D"] = sys.modules["mujoco"] = None
from env_grids import env_settings, inspect_env
for env_id in ("CartPole-v1", "LunarLander-v3", "Hopper-v5", "CartPol-v1"):
    try:
        inspect_env(env_settings(env_id))
    except Exception as error:
        print(repr(error))
print(sorted({"numba", "torch", "hydra"} & set(sys.modules)))
"""
    box2d, mujoco, _, loaded = run_python(script, tmp_path).stdout.splitlines()
    assert box2d.startswith("Refusal") and 'pip install -e ".[box2d]"' in box2d
    assert mujoco.startswith("Refusal") and 'pip install -e ".[mujoco]"' in mujoco
    assert loaded == "[]"


def test_mujoco_warns_without_leaving_a_file(tmp_path):
    pytest.importorskip("mujoco")
    script = """
from env_grids import env_settings
from rlrun.envs.make import make_env
env = make_env(env_settings("HalfCheetah-v5"), 0)
env.reset()
env.step(env.action_space.low * float("nan"))
"""
    warned = run_python(script, tmp_path).stderr
    assert "unstable" in warned and "deprecated" not in warned
    assert not list(tmp_path.iterdir())
