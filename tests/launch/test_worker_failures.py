"""Jobs that fail, workers that die, and signals."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.summary import Summary

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sends signals")

# In the working directory, as a user's env would be. It leaves its process's id once it has taken
# more steps than a trial does.
WATCHED_ENV = """\
import os, pathlib, time
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Watched(CartPoleEnv):
    def __init__(self, hang=False):
        super().__init__()
        self.hang, self.steps = hang, 0

    def step(self, action):
        self.steps += 1
        if self.steps > 300:
            pathlib.Path(f"{os.getpid()}.pid").touch()
            while self.hang:
                time.sleep(0.01)
        return super().step(action)

gym.register("Watched-v0", Watched, max_episode_steps=50)
"""
SMALL = ("preset=null", "engine=eager", "hydra.sweep.dir=out", "hydra.run.dir=out/run", "workers=2")


def statuses(tmp_path):
    return [Summary.read(path.parent).status for path in sorted(tmp_path.glob("out/*/.hydra"))]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def start(tmp_path):
    """Starts endless training, and waits until that many processes are stepping envs."""
    (tmp_path / "watched.py").write_text(WATCHED_ENV)
    started = []

    def pids():
        return [int(file.stem) for file in tmp_path.glob("*.pid")]

    def launch(*arguments, steppers):
        command = [sys.executable, "-m", "rlrun", "env.id=watched:Watched-v0", "total_steps=1e12"]
        process = subprocess.Popen([*command, *SMALL, *arguments], cwd=tmp_path, process_group=0)
        started.append(process)
        wait_until(lambda: len(pids()) >= steppers or process.poll() is not None)
        assert process.poll() is None
        return process, pids()

    yield launch
    for process in started:
        process.kill()
        process.wait()
    for pid in filter(is_running, pids()):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def test_failing_jobs_leave_the_others_to_finish(rlrun, tmp_path):
    result = rlrun(
        "-m",
        "env.id=probe_envs:Raises-v0",
        "env.kwargs.at_step=5,7,1000,2000",
        "total_steps=64",
        *SMALL,
    )
    assert result.returncode == 1
    assert statuses(tmp_path) == ["finished", "finished", "failed", "failed"]
    assert "the probe broke at step 5" in result.stderr
    assert "the probe broke at step 7" in result.stderr


def test_a_dead_worker_fails_only_its_own_jobs(rlrun, tmp_path):
    result = rlrun(
        "-m",
        "env.id=probe_envs:Exits-v0",
        "env.kwargs.at_step=5,7,1000,2000",
        "total_steps=64",
        *SMALL,
    )
    assert result.returncode == 1
    assert statuses(tmp_path) == ["finished", "finished", "failed", "failed"]
    assert "worker process exited with status 3" in result.stderr


def test_ctrl_c_interrupts_a_run_and_its_env_processes(start, tmp_path):
    process, pids = start("env.backend=async", "env.num_envs=2", steppers=2)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert process.wait(120) == 130
    assert statuses(tmp_path) == ["interrupted"]
    wait_until(lambda: not any(map(is_running, pids)))


def test_sigterm_interrupts_running_and_waiting_jobs(start, tmp_path):
    process, pids = start("-m", "network.hidden=[4],[5],[6]", steppers=2)
    process.terminate()
    assert process.wait(120) == 143
    assert statuses(tmp_path) == ["interrupted"] * 3
    assert not any(map(is_running, pids))


def test_a_hang_up_saves_the_run(start, tmp_path):
    process, _ = start(steppers=1)
    process.send_signal(signal.SIGHUP)
    assert process.wait(120) == 129
    assert statuses(tmp_path) == ["interrupted"]
    assert Checkpoint.open(tmp_path / "out/run" / LATEST).header["steps"] >= 300


def test_a_second_ctrl_c_does_not_wait_for_a_hung_env(start):
    process, pids = start("-m", "seed=0,1", "env.kwargs.hang=true", steppers=2)

    def has_ended():
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        return process.returncode is not None

    wait_until(has_ended)
    assert process.returncode in (130, -signal.SIGINT)
    assert not any(map(is_running, pids))


def test_nothing_outlives_a_killed_parent(start):
    process, pids = start("-m", "seed=0,1", "env.backend=async", "env.kwargs.hang=true", steppers=2)
    workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    assert len(workers) >= 2
    process.kill()
    wait_until(lambda: not any(map(is_running, [*pids, *workers])))
