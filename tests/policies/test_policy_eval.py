"""`rlrun eval`."""

import json
import os
import re
import shutil
import sys
from dataclasses import replace

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from policy_support import contents, saved

from rlrun import Refusal, load_policy, read_curves
from rlrun.cli.main import dispatch
from rlrun.experience.streams import Purpose, spawn_seeds
from rlrun.policies.scoring import RUN_SEEDS


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    """Normalised, and with a rate so high that its best policy is not its last."""
    changes = ("env.normalize_obs=true", "eval.every_steps=16", "optimizer.lr=0.3", "seed=1")
    folder = tmp_path_factory.mktemp("a pendulum")
    return saved(folder, "a2c", "env.backend=gymnasium", *changes, continuous=True)


@pytest.fixture(scope="module")
def dial(tmp_path_factory):
    changes = ("env.id=policy_support:Dial-v0", "env.randomize.pay=[1,2]")
    return saved(tmp_path_factory.mktemp("dial"), "a2c", *changes, probe="Bandit")


@pytest.fixture
def evaluate(capsys):
    def run(folder, *arguments):
        capsys.readouterr()
        assert dispatch(["eval", os.fspath(folder), "--json", *map(str, arguments)]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_a_fresh_process_scores_as_a_plain_loop_does_and_changes_nothing(rlrun, pendulum):
    before = contents(pendulum.folder)
    done = rlrun("eval", pendulum.folder, "--episodes", 3, "env.kwargs.g=3", "--json")
    assert (done.returncode, done.stderr) == (0, "")

    policy, returns = load_policy(pendulum), []
    env = gym.make("Pendulum-v1", g=3)
    for seed in spawn_seeds(RUN_SEEDS + 1, Purpose.EVALUATION, 3):
        obs, _ = env.reset(seed=seed)
        returns.append(0)
        for _ in range(10):
            obs, reward, *_ = env.step(policy(obs))
            returns[-1] += reward
    result = json.loads(done.stdout)
    assert result["returns"] == pytest.approx(returns, rel=1e-5)
    assert [result["mean"], result["std"]] == pytest.approx([np.mean(returns), np.std(returns)])
    assert (result["policy"], result["step"], result["kwargs"]) == ("final", 96, {"g": 3})
    assert contents(pendulum.folder) == before


def test_each_checkpoint_repeats_its_own_evaluation_with_its_own_statistics(evaluate, pendulum):
    steps, means = read_curves(pendulum)["return/eval"]
    assert means.argmax() < len(means) - 1
    final, best = evaluate(pendulum, "--seed", 1), evaluate(pendulum, "--seed", 1, "--best")
    assert (final["step"], final["mean"]) == (96, pendulum.summary.eval_return_mean)
    assert (best["step"], best["mean"]) == (steps[means.argmax()], pytest.approx(means.max()))
    assert load_policy(pendulum, best=True).learner.obs_moments.count < 96


def test_the_default_episodes_are_repeatable_and_not_those_of_training(evaluate, pendulum):
    returns = evaluate(pendulum)["returns"]
    assert returns == evaluate(pendulum)["returns"]
    assert not set(returns) & set(evaluate(pendulum, "--seed", 1)["returns"])


def test_no_kernel_stands_in_for_the_env(evaluate, tmp_path, monkeypatch):
    run = saved(tmp_path, "a2c")
    monkeypatch.setattr(
        gym.envs.classic_control.CartPoleEnv, "step", lambda *_: ([0] * 4, 7, 1, 0, {})
    )
    assert evaluate(run)["returns"] == [7, 7]


@pytest.mark.parametrize("episodes", [1, 7, 23])
def test_exactly_the_episodes_asked_for(evaluate, dial, episodes):
    result = evaluate(dial, "--episodes", episodes, "env.kwargs.pay=2", "env.kwargs.length=3")
    assert result["returns"] == [6] * episodes
    assert (result["interval"], result["range"]) == (None, [6, 6])
    assert result["randomize"] == {}


def test_a_hundred_episodes_that_differ_get_an_interval(dial, capsys):
    assert dispatch(["eval", str(dial.folder), "--episodes=100", "env.kwargs.length=1"]) == 0
    low, high = re.search(r"95% interval  (.*) to (.*)", capsys.readouterr().out).groups()
    assert 1.3 < float(low) < float(high) < 1.7  # the pay is uniform from 1 to 2


def test_short_episodes_are_not_favoured(evaluate, dial):
    # Ten copies play one episode each. Counting the first ten to end would find few long ones.
    policy = load_policy(dial)
    envs = [(policy.make_env(), s) for s in spawn_seeds(5, Purpose.EVALUATION, 10)]
    lengths = [5 + 4 * env.reset(seed=seed)[0].item() for env, seed in envs]
    assert set(lengths) == {1, 9}
    assert evaluate(dial, "--episodes", 10, "--seed", 5, "env.kwargs.pay=1")["returns"] == lengths


def test_every_episode_draws_its_own_kwargs(evaluate, dial):
    result = evaluate(dial, "--episodes", 25, "env.kwargs.length=1", "env.randomize.pay=[5,6]")
    assert len(set(result["returns"])) == 25
    assert all(5 <= value <= 6 for value in result["returns"])


@pytest.mark.parametrize("line", ["env.randomize={}", "~env.randomize.pay", "env.kwargs={pay:1}"])
def test_randomising_can_be_turned_off(evaluate, dial, line):
    assert evaluate(dial, line, "+env.kwargs.length=2")["returns"] == [2, 2]


def test_an_env_without_a_time_limit_is_cut(evaluate, tmp_path):
    run = saved(tmp_path, "a2c", "eval.max_episode_steps=40", probe="Endless")
    assert evaluate(run)["returns"] == [40, 40]
    assert evaluate(run, "env.max_episode_steps=55")["returns"] == [55, 55]
    with pytest.raises(Refusal, match="cannot be filmed"):
        evaluate(run, "--video", tmp_path / "none.gif")


def test_other_bounds_on_observations_still_fit(evaluate, dial):
    assert evaluate(dial, "env.kwargs.high=5")["kwargs"] == {"high": 5}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("optimizer.lr=1", "optimizer.lr cannot be changed"),
        ("env.id=Acrobot-v1", "env.id cannot be changed"),
        ("kwargs.pay=1", "kwargs.pay cannot be changed"),
        ("env.kwargs.pai=1", "Did you mean pay"),
        ("env.kwargs.pay=1,5", "decimal comma"),
        ("env.kwargs=3", "mapping"),
        ("env.randomize.pay=3", "env.randomize=.* is not allowed"),
        ("~env.kwargs.pay", "no such entry"),
        ("env.max_episode_steps=0", "at least 1"),
        ("env.kwargs.size=2", r"has observations in Box\(-1.0, 1.0, \(2,\)"),
        ("env.kwargs.actions=3", r"actions in Discrete\(3\).* trained for Discrete\(2\)"),
        ("--episodes 0", "--episodes=0 is not allowed"),
        ("--seed -1", "--seed=-1 is not allowed"),
        ("--video film.avi", "must end in .gif or .mp4"),
        ("--video file/film.gif", "Cannot write"),
    ],
)
def test_refusals(evaluate, dial, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(Refusal, match=message):
        evaluate(dial, *arguments.split())
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(("pay", "message"), [("nan", "not finite"), ("much", "Return one number")])
def test_a_broken_episode_ends_with_status_1_and_no_video(dial, tmp_path, capsys, pay, message):
    arguments = [str(dial.folder), f"env.kwargs.pay={pay}", f"--video={tmp_path / 'a.gif'}"]
    assert dispatch(["eval", *arguments]) == 1
    out, err = capsys.readouterr()
    assert not out
    assert message in err
    assert not any(tmp_path.iterdir())


def test_the_report_says_that_a_run_did_not_finish(dial, tmp_path, capsys):
    folder = shutil.copytree(dial.folder, tmp_path / "moved")
    replace(dial.summary, status="interrupted").write(folder)
    assert dispatch(["eval", str(folder), "env.kwargs.pay=2", "env.kwargs.length=2"]) == 0
    out, err = capsys.readouterr()
    assert "a2c, latest, from step 96" in out
    assert "mean return   4.00\nrange         4.00 to 4.00" in out
    assert "not finished: its status is interrupted" in err


def frames_of(file):
    reader = imageio_ffmpeg.read_frames(str(file))
    width, height = next(reader)["size"]
    return [np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]


@pytest.mark.parametrize("name", ["a film.gif", "new/FILM.MP4"])
def test_a_video_shows_each_step_of_the_first_episode(evaluate, dial, tmp_path, name):
    result = evaluate(dial, "--video", tmp_path / name, "env.kwargs.pay=1", "--seed", 2)
    brightness = [frame[10, 10, 0] for frame in frames_of(tmp_path / name)]
    assert brightness == pytest.approx(20 * np.arange(result["returns"][0] + 1), abs=4)


def test_pygame_draws_without_a_display(rlrun, pendulum, tmp_path):
    done = rlrun("eval", pendulum.folder, "--video", "swing.gif", env={"DISPLAY": ""})
    assert (done.returncode, done.stderr) == (0, "")
    first, *_, last = frames = frames_of(tmp_path / "swing.gif")
    assert len(frames) == 11
    assert (first != last).any()


def test_a_missing_extra_names_its_install_command(evaluate, dial, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(Refusal, match=r'pip install -e "\.\[video\]"'):
        evaluate(dial, "--video", tmp_path / "a.gif")
