"""An episode's trace against the trainers' own updates, its page in a browser, and refusals."""

import base64
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from algo_support import REPLAYING
from explain_support import explain, on_ramp
from PIL import Image
from support import FUSED

import rlrun as api
from rlrun import output
from rlrun.algos.batch import Replayed, Rollout
from rlrun.algos.feeds import Minibatches, Replay
from rlrun.cli.main import dispatch
from rlrun.errors import Refusal
from rlrun.experience.streams import Purpose, spawn_seeds
from rlrun.explain import episode, frame_sampler
from rlrun.models.network import Network
from rlrun.registry import TRAINERS

TESTS = Path(__file__).parents[1]
OLD_RUNS, PATH = TESTS / "releases/0.2.0/runs/sweep", f"{TESTS}:{TESTS}/explain"
SCALED = ("env.normalize_obs=true", "env.normalize_reward=true", "env.reward_scale=0.5")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("episode") / "run"
    on_ramp(folder, "a2c", "eval.every_steps=16")
    return folder


def played(folder, seed):
    """The learner, and the raw observations of the episode, [1, step + 1, size]."""
    policy = api.load_policy(folder)
    env = policy.make_env()
    seen, ended = [env.reset(seed=spawn_seeds(seed, Purpose.EVALUATION, 1)[0])[0]], False
    while not ended:
        obs, _, terminated, truncated, _ = env.step(policy(seen[-1]))
        seen.append(obs)
        ended = terminated or truncated
    return policy.learner, torch.tensor(np.array([seen]))


def logged_deltas(learner, raw, terminated):
    """What the trainer's own update reports for those steps."""
    trainer, obs, count = learner.trainer, learner.observe(raw), raw.shape[1] - 1
    for network in (each for each in trainer.modules() if isinstance(each, Network)):
        # As on the page, running statistics stand in for the batch's.
        network.register_forward_pre_hook(
            lambda _, args, named: (args, named | {"training": False}), with_kwargs=True
        )
    last = torch.arange(count).unsqueeze(0) == count - 1
    reward = learner.scale_reward(raw[:, 1:, 0])
    action = trainer.best_action(obs[:, :-1]).detach()
    steps = (None, obs[:, :-1], action, reward, obs[:, 1:], last & terminated)
    if isinstance(feed := trainer.feed(), Replay):
        batch = Replayed(*steps, reward.unsqueeze(-1), torch.ones(1, count), *steps[-2:])
        return trainer.update(batch, torch.zeros(1, *feed.noise_shape))["td_delta"]
    batch = Rollout(*steps, last & (not terminated), count)
    if isinstance(feed, Minibatches):
        return trainer.prepare(batch)[1]["td_delta"]
    return trainer.update(replace(batch, valid=torch.ones_like(last)))["td_delta"]


@pytest.mark.parametrize(("algo", "length"), [*((a, 8) for a in FUSED), ("a2c", 0), ("sac", 0)])
def test_deltas_are_those_that_training_logs(tmp_path, algo, length):
    # A trainer with traces takes the episode's eight steps for one step of each env.
    envs = ["env.num_envs=8"] * TRAINERS[algo].has_traces
    on_ramp(tmp_path / "run", algo, *SCALED, *envs, f"env.kwargs.length={length}")
    file, trace = explain(tmp_path / "run", "--seed", 7)
    text = file.read_text("utf-8")
    assert ("As in training, V(s" in text) == (algo in REPLAYING)
    expected = logged_deltas(*played(tmp_path / "run", 7), terminated=length == 8)
    assert trace["steps"]["delta"] == pytest.approx(expected[0].tolist(), abs=1e-4)
    assert trace["steps"]["reward"] == list(range(1, 9))
    assert trace["ending"] == ("terminated" if length else "truncated")


@pytest.mark.parametrize("algo", ["ppo", "stream_ac", "sac", "crossq"])
def test_bands_hold_their_share_of_the_actions_that_the_env_would_get(tmp_path, algo):
    on_ramp(tmp_path / "run", algo, *["algo.initial_std=0.6"] * (algo == "ppo"), actions="box")
    first = explain(tmp_path / "run", "--seed", 0)[1]["steps"]["actions"][0]
    learner, obs = played(tmp_path / "run", 0)
    learner.trainer.held_noise = torch.nn.Identity()  # crossq's has a row for each env
    noise = torch.randn(1, 40_000, 2, generator=torch.Generator().manual_seed(0))
    drawn = learner.actions.to_env(learner.trainer.act(obs[:, :1], noise))[0].detach().numpy()
    expected = np.quantile(drawn, [0.025, 0.25, 0.75, 0.975], axis=0).T
    assert np.array([each["band"] for each in first]) == pytest.approx(expected, abs=0.1)


def brightness(url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))[0, 0, 0]


@pytest.mark.parametrize("limit", ["MAX_FRAMES", "MAX_CHARACTERS", "--frames"])
def test_long_episodes_are_thinned_and_cut(tmp_path, monkeypatch, limit):
    endless = ("env.id=explain_support:EndlessRamp-v0", "eval.max_episode_steps=60")
    on_ramp(tmp_path / "run", "a2c", *endless)
    monkeypatch.setattr(episode, "MAX_STEPS", 50)
    if limit != "--frames":
        monkeypatch.setattr(frame_sampler, limit, {"MAX_FRAMES": 10, "MAX_CHARACTERS": 780}[limit])
    trace = explain(tmp_path / "run", *[limit, 10] * (limit == "--frames"))[1]
    frames = {int(made): brightness(url) for made, url in trace["frames"].items()}
    assert frames == {made: 20 * made % 256 for made in [*range(0, 50, 8), 50]}
    assert (len(trace["steps"]["delta"]), trace["ending"]) == (50, "cut")


def test_the_controls(run, page):
    file, trace = explain(run)
    steps = trace["steps"]
    page.goto(file.as_uri())
    page.get_by_role("button", name="Step", exact=True).click()
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#where") == "Step 3 of 5, return so far 3.00"
    assert brightness(page.get_attribute("#frame", "src")) == 40
    assert page.inner_text("#delta") == f"▲ +{steps['delta'][2]:.3f}"
    (weighed,) = steps["actions"][2]
    assert sum(weighed["chance"]) == pytest.approx(1, abs=1e-5)
    assert page.locator(".amount").all_inner_texts() == [f"{p:.0%}" for p in weighed["chance"]]
    taken = str(np.argmax(weighed["chance"]) - 1)  # the options start at -1
    assert page.inner_text(".name.taken") == taken
    page.get_by_role("button", name="Skip ten steps").click()
    assert page.inner_text("#where") == "Return 15.00 after 5 steps: the task ended"
    page.get_by_role("button", name="Back").click()
    assert "0, the end" in page.inner_text("#sum")
    page.locator(".chart svg").first.click(position={"x": 1, "y": 5})
    assert page.input_value("#position") == "0"
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("player.position == 5 && player.frame === null")


def test_every_kind_of_action_and_frame_is_shown(tmp_path, page):
    page.set_viewport_size({"width": 340, "height": 700})
    cases = [
        ("dqn", "many", [], "#actions", "the best 18 of 500"),
        ("a2c", "multi", ["env.id=explain_support:Worded-v0"], "#frame", "</script><b>1</b>"),
        ("a2c", "unbounded", [], "footer", "first 20 components"),
        ("td3", "box", [], "#key", "deterministic"),
        ("a2c", "discrete", ["+algo._target_=explain_support.Mute"], ".warning", "appraise"),
    ]
    for algo, actions, changes, selector, text in cases:
        on_ramp(tmp_path / actions, algo, *changes, actions=actions)
        page.goto(explain(tmp_path / actions)[0].as_uri())
        page.keyboard.press("ArrowRight")
        assert text in page.inner_text(selector)
        assert not {"NaN", "undefined", "Infinity"} & set(page.inner_text("main").split())
        assert page.evaluate("document.documentElement.scrollWidth") == 340


@pytest.mark.parametrize("algo", ["a3c", "ddpg"])
def test_old_runs_show_the_episode_that_eval_plays(tmp_path, capsys, algo):
    folder = Path(shutil.copytree(OLD_RUNS / f"algo={algo}", tmp_path / "run"))
    total = explain(folder, "--best")[1]["steps"]["total"][-1]
    capsys.readouterr()
    dispatch(["eval", str(folder), "--best", "--episodes", "1", "--json"])
    assert total == pytest.approx(json.loads(capsys.readouterr().out)["mean"])


def test_refusals_leave_files_alone(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.html").write_text("mine")
    shutil.copytree(run, "bare", ignore=shutil.ignore_patterns("checkpoints"))
    on_ramp("blind", "a2c", "env.id=explain_support:Blind-v0")
    for broken in ("floats", "import", "raises"):
        on_ramp(broken, "a2c", f"env.kwargs.broken={broken}")
    monkeypatch.setitem(output.EXTRAS, "video", ("no_such_module",))
    for line, text in [
        ([OLD_RUNS], "is a sweep"),
        (["nowhere"], "not a run's folder"),
        (["bare"], "no checkpoint"),
        (["blind"], "neither of the render modes"),
        (["floats"], "must return uint8"),
        (["import"], r'pip install -e "\.\[video\]"'),
        ([run, "--out", "mine.html"], "did not write it"),
        ([run, "--out", run / "summary.json"], "must end in .html"),
        ([run, "--seed", "-1"], "--seed"),
        ([run, "--frames", "1"], "--frames"),
    ]:
        with pytest.raises(Refusal, match=text):
            dispatch(["explain", *map(str, line)])
    assert dispatch(["explain", "raises"]) == 1
    assert "no screen" in capsys.readouterr().err
    assert {file.name: file.read_text() for file in Path().glob("*html*")} == {"mine.html": "mine"}


def test_the_command_replaces_its_own_page(run, rlrun, tmp_path):
    shutil.copy(explain(run, "--seed", 1)[0], tmp_path / "explain.html")
    done = rlrun("explain", run, "--seed", 2, env={"PYTHONPATH": PATH})
    assert (done.returncode, done.stderr) == (0, "")
    assert "5 steps, return 15.00" in done.stdout
    assert "episode seed 2" in (tmp_path / "explain.html").read_text("utf-8")
