"""What version 0.2.0 wrote goes on working, and so does the code of its examples.

0.2.0/ is frozen: a test here that fails calls for a migration, not for new files. runs/sweep has a
run of each algorithm, and record.py made the other runs and expected.json.
"""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from record import EVALUATE, EXTEND, last_losses, users_folder
from support import episodes

from rlrun import load_policy, read_curves
from rlrun.records.summary import Summary

RELEASE = Path(__file__).parent / "0.2.0"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())
ACTIONS = json.loads((RELEASE / "runs/sweep/actions.json").read_text())
OBS = np.float32([0.1, -0.2, 0.3, -0.4])  # for which the sweep's policies gave ACTIONS


@pytest.fixture
def runs(tmp_path):
    """A copy, in the folder where the command starts."""
    return users_folder(RELEASE, tmp_path) / "runs"


def each_run(*quick):
    """`make test` takes the named ones, and CI all."""
    return pytest.mark.parametrize(
        "name",
        [n if n in quick else pytest.param(n, marks=pytest.mark.slow) for n in EXPECTED],
    )


def printed(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def runs_in(folder):
    return sorted(file.parent for file in folder.rglob("summary.json"))


def obs_for(action):
    return OBS[:3] if isinstance(action, list) else OBS


@pytest.mark.parametrize("name", ACTIONS)
def test_each_algorithms_policy_acts_as_it_did(name):
    run, action = RELEASE / "runs/sweep" / name, ACTIONS[name]
    np.testing.assert_allclose(load_policy(run)(obs_for(action)), action, atol=1e-5)
    load_policy(run, best=True)


@each_run("pixels", "own_code", "wrapped", "sweep/algo=td3", "search/best_of_2/tuned,seed=2")
def test_a_run_evaluates_as_it_did(rlrun, runs, name):
    result = json.loads(printed(rlrun("eval", runs / name, *EVALUATE)))
    assert result["returns"] == pytest.approx(EXPECTED[name]["returns"], rel=1e-4)


@each_run("pixels")
def test_a_run_is_exported(rlrun, runs, tmp_path, name):
    # The command itself holds the file against the policy.
    printed(rlrun("export", runs / name, "--out", "policy.onnx"))
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    if (action := ACTIONS.get(name.removeprefix("sweep/"))) is not None:
        (actions,) = session.run(["action"], {"obs": obs_for(action)[None]})
        np.testing.assert_allclose(actions[0], action, atol=1e-5)


def test_all_the_runs_are_reported(rlrun, runs, tmp_path):
    """But for the search's winning trial, whose runs on fresh seeds stand in for it."""
    assert f"{len(EXPECTED) - 1} runs" in printed(rlrun("report", runs))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(word in page for word in ("Catch-v0", "expected_sarsa", "Pendulum-v1"))


@pytest.mark.parametrize("folder", ["sweep", "pixels", "own_code", "wrapped"])
def test_training_goes_on_as_it_would_have_and_keeps_its_records(rlrun, runs, folder):
    before = {run: (episodes(run), read_curves(run)) for run in runs_in(runs / folder)}
    assert before
    printed(rlrun("resume", runs / folder, EXTEND))
    for run, (rows, curves) in before.items():
        assert (Summary.read(run).status, Summary.read(run).steps >= 192) == ("finished", True)
        assert episodes(run)[: len(rows)] == rows
        longer = read_curves(run)
        for tag, curve in curves.items():
            assert list(longer[tag].values[: len(curve.values)]) == list(curve.values)
        if run.name != "algo=a3c":  # whose workers race
            losses = EXPECTED[run.relative_to(runs).as_posix()]["losses"]
            assert last_losses(run) == pytest.approx(losses, rel=1e-3, abs=1e-5), run.name


@pytest.mark.slow
def test_a_search_goes_on_with_more_trials(rlrun, runs):
    search = runs / "search"
    before = {run: episodes(run) for run in runs_in(search)}
    printed(rlrun("resume", search, "trials=4"))
    assert [run.name[:3] for run in sorted(search.glob("0*"))] == ["000", "001", "002", "003"]
    assert all(episodes(run)[: len(rows)] == rows for run, rows in before.items())
    assert (search / "experiment/best_of_4.yaml").exists()
    printed(rlrun("--config-dir", search, "experiment=best_of_2"))


@pytest.mark.slow
@pytest.mark.parametrize("example", ["catch", "expected_sarsa", "residual"])
def test_an_example_runs_by_the_command_that_it_gives(rlrun, runs, tmp_path, example):
    source = (tmp_path / f"{example}.py").read_text(encoding="utf-8")
    (line,) = re.findall(r"^ *rlrun (.*) total_steps=\S+$", source, re.MULTILINE)
    printed(rlrun(*shlex.split(line), "total_steps=200", "eval.episodes=2", "hydra.run.dir=new"))
    assert Summary.read(tmp_path / "new").status == "finished"
