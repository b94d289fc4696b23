"""hydra/launcher=slurm, against a real Slurm."""

import re
import signal
import subprocess
import sys
from contextlib import ExitStack

import one_node
import pytest
from kills import results
from one_node import ask, wait_until

from rlrun.cli import train
from rlrun.errors import Refusal
from rlrun.records.summary import Summary

# A user's env in the working directory. It crawls for as long as the file `slow` exists.
ENV = """\
import os, pathlib, time
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Mine(CartPoleEnv):
    def step(self, action):
        if os.path.exists("slow") and (job := os.environ.get("SLURM_JOB_ID")):
            pathlib.Path(f"{job}.stepping").touch()
            time.sleep(0.05)
        return super().step(action)

gym.register("Mine-v0", Mine, max_episode_steps=20)
"""
SMALL = (
    *("env.id=mine:Mine-v0", "preset=null", "engine=eager", "device=cpu", "network.hidden=[8]"),
    *("env.num_envs=1", "algo.rollout_steps=4", "total_steps=2000", "eval.episodes=1"),
)
SLURM = "hydra/launcher=slurm"


@pytest.fixture(scope="module")
def slurm():
    with one_node.running():
        yield


@pytest.fixture
def home(tmp_path):
    folder = tmp_path / 'it\'s "50%j" of $HOME'
    folder.mkdir()
    (folder / "mine.py").write_text(ENV)
    (folder / "slow").touch()
    return folder


@pytest.fixture
def start(slurm, home):
    with ExitStack() as stack:

        def launch(*arguments):
            command = [sys.executable, "-m", "rlrun", *arguments]
            process = subprocess.Popen(command, cwd=home, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield launch


def stepping(home, process, count):
    wait_until(lambda: len([*home.glob("*.stepping")]) == count or process.poll() is not None)
    assert process.poll() is None
    return [file.stem for file in home.glob("*.stepping")]


def release(job):
    """Slurm holds a requeued job for two minutes."""
    wait_until(lambda: "JobState=PENDING" in ask("scontrol", "show", "job", task_of(job)))
    ask("scontrol", "update", f"JobId={task_of(job)}", "StartTime=now")


def task_of(job):
    return dict(line.split() for line in ask("squeue", "-hr", "-o", "%A %i").splitlines())[job]


def test_preempted_and_warned_tasks_end_with_the_local_results(start, rlrun, home):
    sweep = ("-m", "seed=range(2)", *SMALL)
    process = start(*sweep, SLURM, "hydra.sweep.dir=far")
    preempted, warned = stepping(home, process, 2)
    ask("scontrol", "requeue", task_of(preempted))
    ask("scancel", "--batch", "--signal=USR2", task_of(warned))
    wait_until(lambda: len([*home.glob("far/*/checkpoints/latest.safetensors")]) == 2)
    (home / "slow").unlink()
    release(preempted)
    release(warned)
    assert rlrun(*sweep, "hydra.sweep.dir=near", cwd=home).returncode == 0
    assert process.wait(120) == 0
    assert results(home / "far") == results(home / "near")
    logs = [log.read_text() for log in home.glob("far/*/rlrun.log")]
    assert [
        (log.count("Training from"), len(re.findall(r"from step 0\b", log))) for log in logs
    ] == [(2, 1)] * 2


def test_a_dead_task_is_reported(slurm, rlrun, home):
    result = rlrun(*SMALL, SLURM, "hydra.launcher.setup=['ls absent']", cwd=home)
    assert result.returncode == 1
    assert "ended as FAILED" in result.stderr
    assert "This setup command failed: ls absent" in result.stderr


@pytest.mark.slow
def test_a_run_near_its_time_limit_requeues_itself(start, home):
    limit = ("hydra.launcher.time_minutes=3", "hydra.launcher.warning_seconds=60")
    process = start(*SMALL, "total_steps=4000", SLURM, *limit, "hydra.run.dir=far")
    (job,) = stepping(home, process, 1)
    assert any("back in the queue" in line for line in process.stdout)
    (home / "slow").unlink()
    release(job)
    assert process.wait(120) == 0
    assert "Stopped and requeued." in next(home.glob("far/slurm/*/task-0.log")).read_text()


@pytest.mark.slow
def test_resume_follows_an_orphaned_array_and_ctrl_c_cancels_it(start, rlrun, home):
    # Three chunks, which is more than MaxArraySize.
    process = start("-m", *SMALL, "network.hidden=[4],[5],[6]", SLURM, "hydra.sweep.dir=far")
    stepping(home, process, 2)
    process.kill()
    refused = rlrun("resume", "far", "hydra/launcher=fused", cwd=home)
    assert refused.returncode == 2
    assert "still queued or training" in refused.stderr
    follower = start("resume", "far")
    assert "Following it" in follower.stdout.readline()
    follower.send_signal(signal.SIGINT)
    assert follower.wait(120) == 130
    statuses = [Summary.read(file.parent).status for file in home.glob("far/*/summary.json")]
    assert statuses == ["interrupted"] * 3
    assert len([*home.glob("far/*/checkpoints/latest.safetensors")]) == 2
    (home / "slow").unlink()
    resumed = rlrun("resume", "far", "hydra.launcher.time_minutes=10", cwd=home)
    assert resumed.returncode == 0
    assert "an array of 2 tasks" in resumed.stdout


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("hydra.launcher.partition=absent", "invalid partition"),
        ("+hydra.launcher.options.nonsense=1", "unrecognized option"),
        ("+hydra.launcher.options.out=x", "--output itself"),
        ("hydra.launcher.cpus=0", "at least 1"),
        ("hydra.launcher.time_minutes=2", "no time to train"),
        ("hydra.launcher.account='a\nb'", "one line"),
    ],
)
def test_bad_settings_are_refused_before_any_folder(slurm, tmp_path, monkeypatch, setting, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Refusal, match=message):
        train.main(["-m", "seed=0,1", SLURM, setting])
    assert not [*tmp_path.iterdir()]


def test_a_machine_without_slurm_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Refusal, match="sbatch is not on the PATH"):
        train.main([SLURM])
