"""A3C's workers are real processes on shared weights and statistics, and none outlives the run."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
import torch
from probe_envs import Bandit
from support import episodes, histograms, plan, quick, scalars, started, trained

PATIENCE_SECONDS = 120


class Signing(Bandit):
    """Leaves a file that names its process and its seed, on its first step."""

    def __init__(self, folder, breaks_in_worker=False):
        super().__init__()
        self.folder, self.breaks_in_worker, self.signed = Path(folder), breaks_in_worker, False

    def step(self, action):
        if not self.signed:
            (self.folder / f"{os.getpid()}-{self.np_random_seed}.signed").touch()
            self.signed = True
        if self.breaks_in_worker and os.getpid() != self.breaks_in_worker:
            raise RuntimeError("only workers break")
        return super().step(action)


gym.register("Signing-v0", Signing)


def signing(folder):
    env = (f"env.id={__name__}:Signing-v0", f"env.kwargs.folder='{folder}'")
    return [*quick("a3c", "Bandit"), *env, "algo.workers=3"]


def signatures(folder):
    return [tuple(map(int, file.stem.split("-"))) for file in folder.glob("*.signed")]


def running(pids):
    def alive(pid):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

    return [pid for pid in pids if alive(pid)]


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_workers_change_the_shared_weights_and_statistics(tmp_path, optimizer):
    """This process never trains. It only waits for the others' first reports."""
    job = plan(*signing(tmp_path), f"optimizer={optimizer}")
    for file in tmp_path.glob("*.signed"):  # by the env's trial
        file.unlink()
    with started(job) as routine:
        for child in routine.children:
            assert child.has_message(PATIENCE_SECONDS)
    pids, seeds = zip(*signatures(tmp_path), strict=True)
    assert len(set(pids)) == 2
    assert os.getpid() not in pids
    assert len(set(seeds)) == 4
    for each in routine.learner.trainer.optimizers():
        assert each.rule.square.any()
        assert not torch.equal(each.weights, each.trained.weights)
    assert not running(pids)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 9))]
)
def test_workers_learn_together_and_all_their_steps_are_counted(tmp_path, seed):
    line = ("total_steps=4000", "optimizer.lr=0.01", "eval.episodes=20", f"seed={seed}")
    (summary,) = trained(tmp_path, plan(*signing(tmp_path), *line))
    assert (summary.status, summary.eval_return_mean) == ("finished", 1)
    assert len(episodes(tmp_path / "0")) == summary.episodes == summary.steps
    assert (
        sum(point.num for _, point in histograms(tmp_path / "0")["td_delta/histogram"])
        == summary.steps
    )
    for points in scalars(tmp_path / "0").values():
        assert [step for step, _ in points] == sorted({step for step, _ in points})
    assert not running({pid for pid, _ in signatures(tmp_path)} - {os.getpid()})


def test_an_error_in_a_worker_fails_the_run_and_ends_the_others(tmp_path):
    line = (f"env.kwargs.breaks_in_worker={os.getpid()}", "total_steps=1e6")
    before = set(multiprocessing.active_children())
    (summary,) = trained(tmp_path, plan(*signing(tmp_path), *line))
    assert summary.status == "failed"
    assert "only workers break" in summary.error
    assert set(multiprocessing.active_children()) == before


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(
    "number", [signal.SIGTERM, getattr(signal, "SIGKILL", None)], ids=["terminated", "killed"]
)
def test_no_worker_outlives_a_command_that_is_stopped(tmp_path, number):
    command = [sys.executable, "-m", "rlrun", *signing(tmp_path), "total_steps=1e9"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=tmp_path, env=env, **pipes) as run:
        try:
            while len({pid for pid, _ in signatures(tmp_path)}) < 3:
                with suppress(subprocess.TimeoutExpired):
                    pytest.fail(f"it ended early: {run.communicate(timeout=0.05)[0]}")
            descendants = [child.pid for child in psutil.Process(run.pid).children(recursive=True)]
            run.send_signal(number)
            run.communicate(timeout=PATIENCE_SECONDS)  # every worker holds the pipe open
        finally:
            run.kill()
    assert len(descendants) >= 2
    deadline = time.monotonic() + PATIENCE_SECONDS
    while running(descendants):  # a process closes its files a moment before it is gone
        assert time.monotonic() < deadline
        time.sleep(0.01)
