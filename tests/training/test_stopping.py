"""A request to stop gets through to a long evaluation and to a hung env, and loses no training."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from interruptions import train_until
from kills import results
from support import episodes, plan, quick

import rlrun
from rlrun.errors import Refusal
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.summary import Summary
from rlrun.system.children import Child
from rlrun.training import loop, watchdog

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks and sends signals")
BREAKS = [*quick("a2c", "Forever"), "env.id=sloppy_envs:Breaks-v0"]


@pytest.fixture(autouse=True)
def impatient(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 0.3)
    monkeypatch.setattr(watchdog, "POLL_SECONDS", 0.05)


def terminated_once_broken(*overrides):
    """Trains as the command line does, in a fork. Returns the run's folder."""

    def work(pipe):
        rlrun.train(*overrides, "hydra.run.dir=run")

    child, deadline = Child(work, takes_signals=True), time.monotonic() + 120
    try:
        while not (Path("run/summary.json").exists() and any(Path().glob("*.broken"))):
            assert time.monotonic() < deadline and child.process.is_alive()
            time.sleep(0.02)
        child.process.terminate()
        child.process.join(120)
        assert child.process.exitcode in (143, -signal.SIGTERM)
    finally:
        child.end()
    assert Summary.read(Path("run")).status == "interrupted"
    return Path("run")


@pytest.mark.parametrize(
    "more",
    [
        ["env.kwargs.how=hang"],
        ["env.kwargs.how=hang_in_c"],
        ["env.kwargs.how=hang", "env.backend=async"],
    ],
)
def test_a_hung_env_is_cut_off_and_its_training_kept(more, monkeypatch):
    monkeypatch.setattr("rlrun.system.children.CLOSE_SECONDS", 0.1)
    run = terminated_once_broken(*BREAKS, *more, "env.kwargs.at_step=203", "total_steps=500")
    assert Checkpoint.open(run / LATEST).header["steps"] == 404
    assert "its env hung" in Summary.read(run).inexact[0]
    assert {row["return"] for row in episodes(run)} == {10}


def test_an_evaluation_that_hangs_is_cut_off_and_played_again():
    Path("flag").touch()
    job = [*BREAKS, "env.kwargs.how=hang", "env.kwargs.flag=flag", "env.num_envs=1"]
    run = terminated_once_broken(*job)
    Path("flag").unlink()
    run.rename("0")
    (summary,), notes = train_until(Path(), [plan(*job)])
    assert (summary.steps, summary.eval_return_mean, summary.inexact, notes) == (96, 10, [], [])


def test_a_long_evaluation_gives_way_and_is_played_again(tmp_path, monkeypatch):
    plans = [plan(*quick("ppo"), "eval.every_steps=48")]
    train_until(tmp_path / "whole", plans)
    monkeypatch.setattr(loop, "EVALUATION_GRACE_SECONDS", 0)
    for step in (48, 96):
        (summary,), _ = train_until(tmp_path / "parts", plans, step)
        assert (summary.status, summary.steps) == ("interrupted", step)
        header = Checkpoint.open(tmp_path / "parts/0" / LATEST).header
        assert header["member"]["history"]["evaluated_steps"] == step - 48
    train_until(tmp_path / "parts", plans)
    assert results(tmp_path / "parts") == results(tmp_path / "whole")


def test_more_episodes_than_could_be_played_are_refused():
    with pytest.raises(Refusal, match="at most 1,000,000"):
        plan(*quick("a2c"), "eval.episodes=1e9")


def test_an_env_may_print_what_nobody_reads_or_can_show(tmp_path):
    command = [sys.executable, "-m", "rlrun", "-m", *BREAKS, "env.id=sloppy_envs:Chatty-v0"]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONIOENCODING": "ascii"}
    with subprocess.Popen(
        [*command, "hydra.sweep.dir=\N{SNOWMAN}"], env=env, stdout=subprocess.PIPE
    ) as process:
        assert b"\\u2603" in process.stdout.readline()
        process.stdout.close()
    assert process.returncode == 0
