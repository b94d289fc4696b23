"""Whole searches: their folders, their winner, and stopping, resuming and extending them."""

import csv
import os
import random
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import quick

from rlrun.analysis.gathering import gather
from rlrun.cli import resume, train, tune
from rlrun.config.saved import open_run
from rlrun.errors import Refusal
from rlrun.launch.workers import Stop
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.lock import owner
from rlrun.records.summary import Summary
from rlrun.terminal.progress import Display
from rlrun.tune.space import Space
from rlrun.tune.study import Study

SIZES = ["--trials=4", "--batch=2", "--seeds=2", "--confirm=2", "workers=1"]
LR = "optimizer.lr=tag(log,interval(1e-4,1e-1))"
SEARCH = [*SIZES, *quick("a2c", continuous=True), LR]


@pytest.fixture
def stop(tmp_path, monkeypatch):
    """For commands in this process, which keeps its own signal handlers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Stop, "on_signals", lambda: shared)
    shared = Stop()
    return shared


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """The folder of a search by the real command, and what that printed."""
    root = tmp_path_factory.mktemp("search") / "what? 100%"
    search = [*SEARCH, "workers=2", f"hydra.sweep.dir={root}"]
    command = [sys.executable, "-m", "rlrun", "tune", *search]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return root, dict(line.partition("  ")[::2] for line in done.stdout.splitlines())


def runs(root, pattern):
    return [Summary.read(folder) for folder in sorted(root.glob(pattern))]


def all_that_was_learnt(root):
    trials = Study.open(root / "study.db").trials()
    return (
        [(trial.params, trial.intermediate_values, trial.state) for trial in trials],
        {
            file.relative_to(root): Checkpoint.open(file).header["crc"]
            for file in root.rglob(LATEST.name)
        },
        [file.read_text() for file in sorted(root.glob("experiment/*"))],
    )


def test_stopped_trials_take_only_their_share_of_the_steps(searched):
    root, printed = searched
    trials = Study.open(root / "study.db").trials()
    assert {trial.state.name for trial in trials} == {"COMPLETE", "PRUNED"}
    total = 0
    for trial in trials:
        stage, summaries = trial.last_step, runs(root, f"{trial.number:03},*")
        assert [summary.steps for summary in summaries] == [96 * stage // 100] * 2
        mean = sum(summary.eval_return_mean for summary in summaries) / 2
        assert trial.intermediate_values[stage] == pytest.approx(mean)
        total += 2 * 96 * stage // 100
    assert printed["steps"].strip() == f"{total} in the trials"


def test_the_figure_that_is_reported_is_from_fresh_seeds(searched):
    root, printed = searched
    assert [summary.seed for summary in runs(root, "00*")] == list(range(8))
    tuned, untuned = runs(root, "best_of_4/tuned*"), runs(root, "best_of_4/untuned*")
    assert [summary.seed for summary in tuned + untuned] == [8, 9, 8, 9]
    mean = sum(summary.eval_return_mean for summary in tuned) / 2
    ends = " to ".join(f"{x:.1f}" for x in sorted(summary.eval_return_mean for summary in tuned))
    assert printed["confirmed"].strip() == f"IQM {mean:.1f} (range {ends}) on 2 fresh seeds"
    best = Study.open(root / "study.db").study.best_trial
    with (root / "results.csv").open() as file:
        assert next(csv.DictReader(file))["trial"] == str(best.number)
    rate = open_run(root / "best_of_4/tuned,seed=8").settings.optimizer.lr
    assert rate == pytest.approx(best.params["optimizer.lr"], rel=0.01)


def test_a_report_judges_the_winner_by_its_fresh_seeds_alone(searched):
    root, _ = searched
    configurations, notes = gather([root])
    (tuned,) = (c for c in configurations if "/tuned," in Path(c.outcomes[-1].folder).as_posix())
    assert [outcome.summary.seed for outcome in tuned.outcomes] == [8, 9]
    assert sorted(each.is_trial for each in configurations) == [False] * 2 + [True] * 3
    best = Study.open(root / "study.db").study.best_trial.number
    assert [f"{best:03},lr=" in note for note in notes] == [True, True]


def test_a_search_has_one_lock_for_its_trials_and_its_confirmation(searched, tmp_path):
    root, _ = searched
    assert {owner(file.parent) for file in root.rglob("summary.json")} == {root.resolve()}
    (tmp_path / "study.db").touch()  # a user's own study says nothing about the runs below it
    assert owner(tmp_path / "outputs/run") == tmp_path.resolve() / "outputs/run"
    with pytest.raises(Refusal, match="is a search"):
        open_run(root)


def test_the_printed_command_trains_the_winner(searched, stop, tmp_path):
    root, printed = searched
    _, *arguments = shlex.split(printed["train it"])
    assert train.main([*arguments, "seed=8", "workers=2", "hydra.run.dir=again"]) == 0
    confirmed = open_run(root / "best_of_4/tuned,seed=8")
    assert open_run(tmp_path / "again").settings == confirmed.settings


def test_a_search_that_is_stopped_moved_and_extended_ends_the_same(
    searched, stop, tmp_path, monkeypatch, capsys
):
    with monkeypatch.context() as patch:  # Ctrl-C as soon as one chunk of the first stage is done
        patch.setattr(Display, "finished", lambda *_: setattr(stop.shared, "value", signal.SIGINT))
        assert tune.main([*SEARCH, "--trials=2", "hydra.sweep.dir=first"]) == 130
    assert "rlrun resume first" in capsys.readouterr().out
    stop.shared.value = 0
    root = (tmp_path / "first").rename(tmp_path / "moved")
    for change, message in [("trials=1", "already has 2"), ("total_steps=5", "cannot be changed")]:
        with pytest.raises(Refusal, match=message):
            resume.main(["moved", change])
    assert resume.main(["moved", "trials=4"]) == 0
    assert all_that_was_learnt(root) == all_that_was_learnt(searched[0])

    (root / "experiment/best_of_4.yaml").write_text("edited")
    assert tune.main(["--resume", "moved"]) == 0
    assert (root / "experiment/best_of_4.yaml").read_text() == "edited"


def test_a_trial_that_diverges_loses_and_the_status_says_so(stop, tmp_path, capsys):
    search = [*SIZES, *quick("a2c"), "optimizer=sgd", "optimizer.lr=1e30,0.001", "--no-early-stop"]
    assert tune.main([*search, "hydra.sweep.dir=out"]) == 1
    printed = capsys.readouterr()
    assert "trial 1: optimizer.lr=0.001" in printed.out
    assert "000,lr=1e+30,seed=0; 000,lr=1e+30,seed=1 diverged" in printed.err
    assert (tmp_path / "out/experiment/best_of_2.yaml").is_file()


def test_a_combination_that_is_refused_late_costs_only_its_trial(stop, monkeypatch, capsys):
    def plan(space, lines, seeds, usual=Space.plan):
        if "optimizer.lr=0.1" in lines:
            raise Refusal("It does not fit.")
        return usual(space, lines, seeds)

    monkeypatch.setattr(Space, "plan", plan)
    assert tune.main([*SIZES, *quick("a2c"), "optimizer.lr=0.1,0.001", "--no-early-stop"]) == 1
    printed = capsys.readouterr().out
    assert "Trial 0 cannot be trained: It does not fit." in printed
    assert "trial 1: optimizer.lr=0.001" in printed


def test_a_broken_env_halts_the_search_and_a_changed_config_is_refused(stop, tmp_path, capsys):
    (file := tmp_path / "conf/experiment/mine.yaml").parent.mkdir(parents=True)
    file.write_text("algo: {gamma: 0.5}")
    search = [*SIZES, *quick("a2c", "Raises"), "env.kwargs.at_step=5", LR, "experiment=mine"]
    assert tune.main([*search, "--config-dir=conf", "hydra.sweep.dir=out"]) == 1
    assert "the probe broke" in capsys.readouterr().err
    assert len(Study.open(tmp_path / "out/study.db").running()) == 2
    file.write_text("algo: {gamma: 0.6}")
    with pytest.raises(Refusal, match=r"algo\.gamma was 0\.5 and is now 0\.6"):
        resume.main(["out"])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="sends signals")
def test_a_search_that_is_killed_at_random_moments_ends_the_same(rlrun, tmp_path):
    search = ["tune", *SEARCH, "--trials=8", "--batch=4", "total_steps=4000"]
    assert rlrun(*search, "hydra.sweep.dir=straight").returncode == 0
    moments, arguments = random.Random(0), [*search, "hydra.sweep.dir=killed"]
    for number in [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM] * 2:
        with subprocess.Popen(
            [sys.executable, "-m", "rlrun", *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            assert process.stdout.readline().startswith("Searching")
            time.sleep(moments.uniform(0, 1.5))
            process.send_signal(number)
            assert process.wait() in (0, -number, 128 + number)
        arguments = ["resume", "killed"]
    assert rlrun(*arguments).returncode == 0
    assert all_that_was_learnt(tmp_path / "killed") == all_that_was_learnt(tmp_path / "straight")
