"""The corridor's trace against hand arithmetic and the run's records, and its page in a browser."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from explain_support import explain, train
from gymnasium.spaces import Discrete
from support import SMALL, episodes, scalars, takes, where_used

from rlrun.explain import corridor
from rlrun.records.summary import Summary
from rlrun.registry import TRAINERS

LESSON = ("experiment=corridor", "total_steps=300", "log.every_steps=1")
DIFFERS = "This replay is not the run"


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corridor") / "<i>run&"
    train(folder, *LESSON)
    return folder, *explain(folder)


def lengths(trace):
    return np.diff([0, *(n + 1 for n, end in enumerate(trace["steps"]["ending"]) if end)]).tolist()


def test_the_trace_is_the_run(lesson):
    folder, file, trace = lesson
    assert lengths(trace) == [row["length"] for row in episodes(folder)]
    logged = [delta for _, delta in scalars(folder)["td_delta/mean"]]
    assert trace["steps"]["delta"] == pytest.approx(logged, abs=1e-5)
    text = file.read_text("utf-8")
    assert f"matches {len(lengths(trace))} rows" in text and "300 logged means" in text
    assert DIFFERS not in text


def test_every_step_follows_the_textbook_rule(lesson):
    steps, tables = lesson[2]["steps"], lesson[2]["tables"]
    value, logit = np.zeros(5), np.zeros(5)
    for n, (cell, action, reached) in enumerate(
        zip(steps["cell"], steps["action"], steps["next"], strict=True)
    ):
        delta = -1 + 0.9 * value[reached] - value[cell]
        logit[cell] += 0.1 * delta * (action - 1 / (1 + np.exp(-logit[cell])))
        value[cell] += 0.2 * delta
        table = tables[steps["table"][n]]
        assert steps["delta"][n] == pytest.approx(delta, abs=1e-4)
        assert table["value"] == pytest.approx(value[:4], abs=1e-3)
        assert table["right"] == pytest.approx(1 / (1 + np.exp(-logit[:4])), abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "best", "own"),
    [
        (["algo.gamma=0.5", "env.reward_scale=2"], [-3.75, -3.5, -3, -2], None),
        (["algo.gamma=1"], [-4, -3, -2, -1], [-20, -18, -14, -8]),  # a random walk's mean times
        (["algo.gamma=0"], [-1] * 4, [-1] * 4),
    ],
)
def test_the_marks_are_exact(tmp_path, changes, best, own):
    train(tmp_path / "run", *LESSON, "total_steps=3", *changes)
    first = explain(tmp_path / "run")[1]["tables"][0]
    assert first["best"] == best
    assert own is None or first["own"] == own


@pytest.mark.parametrize(
    "algo", [a for a in TRAINERS if takes(a, Discrete) and a != "actor_critic"]
)
def test_other_algorithms_replay_their_runs(tmp_path, algo):
    folder, envs = tmp_path / "run", 1 if algo == "a3c" else 2
    settings = [*where_used(algo, **SMALL | {"workers": 1}), f"env.num_envs={envs}"]
    settings += ["network.hidden=[8]", "env.normalize_reward=true", "env.max_episode_steps=12"]
    train(folder, f"algo={algo}", "env=corridor", "total_steps=80", "log.every_steps=1", *settings)
    file, trace = explain(folder)
    assert DIFFERS not in file.read_text("utf-8")
    assert f"matches {len(episodes(folder))} rows" in file.read_text("utf-8")
    assert len(trace["tables"]) > 1
    if envs == 1:
        means = np.reshape(trace["steps"]["delta"], (-1, SMALL["rollout_steps"])).mean(1)
        assert means == pytest.approx([y for _, y in scalars(folder)["td_delta/mean"]], abs=1e-4)


@pytest.mark.parametrize(("algo", "envs"), [("stream_ac", 1), ("stream_ac", 2), ("a2c", 1)])
def test_the_page_says_what_an_update_learns_from(tmp_path, algo, envs):
    train(tmp_path / "run", f"algo={algo}", "env=corridor", "total_steps=8", f"env.num_envs={envs}")
    text = explain(tmp_path / "run")[0].read_text("utf-8")
    assert ("Eligibility traces" in text) == (algo == "stream_ac")
    assert ("many steps" in text) == ((algo, envs) != ("stream_ac", 1))


@pytest.mark.parametrize("change", [("seed: 0", "seed: 1"), ("gamma: 0.9", "gamma: 0.899")])
def test_a_replay_that_differs_says_so(tmp_path, capsys, change):
    """The second change leaves the episodes alone, so only the TD errors show it."""
    train(tmp_path / "run", *LESSON, "total_steps=40")
    config = tmp_path / "run/.hydra/config.yaml"
    config.write_text(config.read_text().replace(*change))
    assert DIFFERS in explain(tmp_path / "run")[0].read_text("utf-8")
    assert DIFFERS in capsys.readouterr().err


def test_a_changed_episode_is_noticed(lesson, tmp_path, monkeypatch):
    folder = Path(shutil.copytree(lesson[0], tmp_path / "run"))
    head, first, second, *rest = (folder / "episodes.csv").read_text().splitlines(keepends=True)
    (folder / "episodes.csv").write_text("".join([head, first, *rest]))
    monkeypatch.setattr(corridor, "MAX_SHOWN_STEPS", 100)
    file, trace = explain(folder)
    text = file.read_text("utf-8")
    assert f"by step {second.split(',')[0]} it differs" in text and "matches 1 row " in text
    assert len(trace["steps"]["delta"]) == 100 and "the first 100 of the run&#39;s 300" in text


def test_an_episode_is_shown_on_request_and_under_wrappers(lesson, tmp_path):
    assert "frames" in explain(Path(shutil.copytree(lesson[0], tmp_path / "a")), "--best")[1]
    wrapper = "env.wrappers=[{_target_: gymnasium.wrappers.ClipReward, min_reward: -0.5}]"
    train(tmp_path / "b", *LESSON, "total_steps=3", "env.max_episode_steps=3", wrapper)
    steps = explain(tmp_path / "b")[1]["steps"]
    assert (steps["reward"], steps["r"]) == ([-1] * 3, [-0.5] * 3)


def test_the_controls(lesson, page):
    _, file, trace = lesson
    steps, ends = trace["steps"], np.cumsum(lengths(trace))
    page.emulate_media(reduced_motion="reduce")
    page.goto(file.as_uri())

    def position():
        return int(page.input_value("#position"))

    assert "<i>run&" in page.inner_text("footer")
    page.get_by_role("button", name="Step").click()
    assert page.inner_text(".cell.down b") == page.inner_text("#delta") == "▼ \N{MINUS SIGN}1.000"
    assert page.inner_text("#values b >> nth=0") == "\N{MINUS SIGN}0.20"
    page.get_by_role("button", name="Skip ten episodes").click()
    assert position() == ends[9] == page.locator("#log tbody tr").count()
    assert page.inner_text("#where").startswith("Episode 10 of")
    page.select_option("#speed", "4")
    page.get_by_role("button", name="Play episode").click()
    page.wait_for_function(f"player.position == {ends[10]} && player.frame === null")
    assert page.inner_text("#where").endswith("reached the exit")

    page.keyboard.press("ArrowLeft")
    assert position() == ends[10] - 1
    page.keyboard.press("p")
    page.keyboard.press("r")
    assert (position(), page.inner_text("#play")) == (0, "Play episode")
    page.keyboard.press("ArrowLeft")
    assert position() == 0

    n = next(n for n in range(100, 300) if steps["delta"][n] > 0)
    page.fill("#position", str(n + 1))
    table, cell = trace["tables"][steps["table"][n]], steps["cell"][n]
    assert page.inner_text(".cell.up").split() == [
        *("cell", str(cell), "▲", f"+{steps['delta'][n]:.3f}")
    ]

    def box(selector, index):
        return page.locator(selector).nth(index).bounding_box()

    assert box("#agent", 0)["x"] == pytest.approx(box(".cell", steps["next"][n])["x"], abs=1)
    bar, mark = box(".well .bar", 0), box(".well .best", 0)
    shown = bar["height"] / (mark["y"] + 1 - bar["y"])
    assert shown == pytest.approx(table["value"][0] / table["best"][0], rel=0.03)
    left, right = box(".arrow", 6)["width"], box(".arrow", 7)["width"]
    assert right / (left + right) == pytest.approx(table["right"][3], abs=0.01)

    page.set_viewport_size({"width": 340, "height": 700})
    for _ in range(len(ends) // 10 + 1):
        page.keyboard.press("s")
    assert position() == 300
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_diverged_run_is_shown_up_to_its_end(tmp_path, page):
    train(tmp_path / "run", *LESSON, "optimizer.critic_lr=1e6")
    assert Summary.read(tmp_path / "run").status == "diverged"
    file, trace = explain(tmp_path / "run")
    page.goto(file.as_uri())
    page.fill("#position", str(len(trace["steps"]["delta"])))
    assert page.inner_text(".warning").startswith("This run diverged")
