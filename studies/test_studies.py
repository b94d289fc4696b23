"""Each study runs to its end at a tiny size, so that none goes stale between measurements."""

import json
from types import SimpleNamespace

import pytest

from studies import diagnosis, scores, seed_intervals, tuning
from studies.lessons import corridor, lander, norms, page, variance
from studies.lessons.__main__ import STUDIES
from studies.lessons.lab import Lab
from tests.analysis import simulated_returns


class TinyLab(Lab):
    """Two seeds of 400 episodes, the fewest that every lesson's windows fit in."""

    def sweep(self, name, overrides, seeds=None):
        tiny = "env.max_episode_steps=2 total_steps=800 eval.episodes=1 engine=eager"
        last = {word.partition("=")[0]: word for word in f"{overrides} {tiny}".split()}
        return super().sweep(name, " ".join(last.values()), seeds=2)


@pytest.mark.parametrize("name", STUDIES)
def test_a_lesson_prints_its_tables_and_draws_its_picture(name, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(page, "IMAGES", tmp_path)
    monkeypatch.setattr(norms, "LENGTHS", norms.LENGTHS[:1])
    monkeypatch.setattr(corridor, "STEPS", 20)
    monkeypatch.setattr(variance, "ENV_COUNTS", (1, 2))
    monkeypatch.setattr(variance, "SKIPPED_UPDATES", 1)
    monkeypatch.setattr(variance, "UPDATES", 2)
    monkeypatch.setattr(lander, "WORLDS", dict(list(lander.WORLDS.items())[::3]))
    STUDIES[name](TinyLab(tmp_path, workers=1))
    assert "|---" in capsys.readouterr().out
    assert (tmp_path / f"lessons-{name}.png").exists()


def test_a_score_is_measured():
    overrides = [*scores.CLASSIC_CONTROL[0].overrides, "total_steps=100"]
    result = scores.measure(SimpleNamespace(name="tiny", overrides=overrides, seeds=2), workers=1)
    assert (result.steps, len(result.returns)) == (100, 2)
    assert result.cpu_seconds > 0


def test_diagnoses_are_counted_and_their_advice_is_tried(monkeypatch, capsys):
    case = diagnosis.Case("tiny", "algo=a2c env=cartpole total_steps=6000", 1, 0.01, engine="eager")
    monkeypatch.setattr(diagnosis, "CASES", [case])
    monkeypatch.setattr("sys.argv", ["diagnosis", "--advice"])
    diagnosis.main()
    printed = capsys.readouterr().out
    assert "tiny, rate x100" in printed and "| Override |" in printed


def test_the_intervals_tables_are_printed(monkeypatch, capsys):
    monkeypatch.setattr(simulated_returns, "POPULATION", 1000)
    seed_intervals.main(trials=2)
    assert capsys.readouterr().out.count("\n|---|") == 5


def test_a_search_is_scored_and_the_stored_ones_are_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(tuning.TASKS, "cartpole", 400)
    figures = tuning.search("cartpole", 0, tmp_path / "search", "--trials=2", "--confirm=2")
    assert figures["trials"] == 2 and figures["tuned"] > 0 and figures["untuned"] > 0
    tuning.show("cartpole", json.loads(tuning.RESULTS.read_text())["cartpole"])
    assert "tune minus random" in capsys.readouterr().out
