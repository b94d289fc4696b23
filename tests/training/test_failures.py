"""A job that cannot go on says why, keeps what it had, and leaves its neighbours alone."""

import errno
import json
import os
import resource
import subprocess
import sys

import numpy as np
import pytest
from algo_support import learner_of
from interruptions import train_until
from kills import results
from support import FUSED, plan, quick

from rlrun import api
from rlrun.errors import Refusal
from rlrun.records import checkpoint
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.summary import Summary
from rlrun.registry import TRAINERS
from rlrun.training.memory import model_bytes

EVERY_ROUND = ["checkpoint.every_seconds=1e-9", "checkpoint.max_time_share=1"]
FAULTS = {
    "NanObs": ("diverged", "env_not_finite", "an observation that is not finite"),
    "NanReward": ("diverged", "env_not_finite", "a reward that is not finite"),
    "Raises": ("failed", "exception", "The env raised RuntimeError"),
}


def assert_good_checkpoint(folder, summary):
    saved = Checkpoint.open(folder / LATEST)
    assert 0 < saved.header["steps"] <= summary.steps
    assert all(np.isfinite(array).all() for array in saved.arrays("learner.").values())


@pytest.mark.parametrize("probe", FAULTS)
@pytest.mark.parametrize("algo", FUSED)
def test_a_broken_env_stops_its_own_job_only(tmp_path, algo, probe):
    line = [
        *quick(algo, probe),
        "env.kwargs.at_step=14",
        "env.kwargs.only_seed=1",
        "total_steps=48",
    ]
    plans = [plan(*line, *EVERY_ROUND, f"seed={seed}") for seed in (0, 1)]
    (healthy, broken), _ = train_until(tmp_path, plans)
    status, cause, words = FAULTS[probe]
    assert (healthy.status, broken.status) == ("finished", status)
    assert (healthy.cause, broken.cause) == (None, cause)
    assert words in broken.error
    assert f"step {broken.steps}" in broken.error
    assert broken.steps == 26  # both envs had taken 13 steps
    assert broken == Summary.read(tmp_path / "1")
    assert broken.error in (tmp_path / "1" / "rlrun.log").read_text()
    assert_good_checkpoint(tmp_path / "1", broken)


@pytest.mark.parametrize("algo", TRAINERS)
def test_too_high_a_rate_is_reported_as_divergence(tmp_path, algo):
    line = [*quick(algo), "optimizer=sgd", "network.activation=relu", "total_steps=400"]
    wild, tame = plan(*line, "optimizer.lr=1e30"), plan(*line, "optimizer.lr=1e-4")
    summaries, _ = train_until(tmp_path / "with", [wild, tame] if algo in FUSED else [wild])
    assert (summaries[0].status, summaries[0].cause) == ("diverged", "overflow")
    assert summaries[0].has_critic_rate is (algo != "dqn")
    assert f"not finite at step {summaries[0].steps}" in summaries[0].error
    assert "lower optimizer.lr" in summaries[0].error
    assert summaries[0].eval_return_mean is None
    if algo in FUSED:
        train_until(tmp_path / "without", [tame, tame])
        assert results(tmp_path / "with" / "1") == results(tmp_path / "without" / "1")


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        ("diverged", "loss/actor is not finite at step 8: lower optimizer.lr", "overflow"),
        ("diverged", "The env returned a reward that is not finite", "env_not_finite"),
        ("failed", "Training raised ValueError at step 8: optimizer.lr", None),
    ],
)
def test_an_older_summary_gets_its_cause_from_its_error(tmp_path, status, error, cause):
    Summary(status, seed=0, error=error).write(tmp_path)
    file, newer = tmp_path / "summary.json", ("cause", "has_critic_rate", "actor_uses_critic")
    values = json.loads(file.read_text())
    file.write_text(json.dumps({key: values[key] for key in values if key not in newer}))
    assert Summary.read(tmp_path) == Summary(status, seed=0, error=error, cause=cause)


def test_weights_that_the_last_update_spoilt_are_not_saved(tmp_path):
    line = [*quick("a2c"), "optimizer=sgd", "optimizer.lr=3e38", "env.reward_scale=1e4"]
    (summary,), _ = train_until(tmp_path, [plan(*line, "total_steps=1")])
    assert summary.status == "diverged"
    assert "weights are not finite at step 8" in summary.error
    assert not (tmp_path / "0" / LATEST).exists()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES])
def test_a_checkpoint_that_cannot_be_written_leaves_the_last_one(tmp_path, monkeypatch, code):
    plans = [plan(*quick("dqn"))]
    train_until(tmp_path / "whole", plans)
    train_until(tmp_path / "parts", plans, step=40)
    file = tmp_path / "parts" / "0" / LATEST
    before = file.read_bytes()

    def save_half(arrays, draft, metadata):
        draft.write_bytes(before[:100])
        raise OSError(code, os.strerror(code), str(draft))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save_file", save_half)
        (summary,), _ = train_until(tmp_path / "parts", plans, step=80)
    assert (summary.status, summary.cause) == ("failed", "write_error")
    assert os.strerror(code) in summary.error
    assert "rlrun resume" in summary.error
    assert file.read_bytes() == before

    train_until(tmp_path / "parts", plans)
    assert results(tmp_path / "parts") == results(tmp_path / "whole")


def test_a_real_write_error_gives_one_line_and_the_run_can_go_on(rlrun, tmp_path):
    line = [*quick("dqn"), "algo.buffer_size=1e5", "algo.warmup_steps=1e5", "log.every_steps=1e5"]
    assert api.train(*line, f"hydra.run.dir={tmp_path / 'run'}").summary.status == "finished"
    before = (tmp_path / "run" / LATEST).read_bytes()
    limit = len(before) + 50_000
    result = subprocess.run(
        [sys.executable, "-m", "rlrun", "resume", tmp_path / "run", "total_steps=4000"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    (message,) = result.stderr.splitlines()
    assert "Cannot write" in message
    assert "File too large" in message
    assert (tmp_path / "run" / LATEST).read_bytes() == before
    assert rlrun("resume", "run").returncode == 0
    assert Summary.read(tmp_path / "run").steps == 4000


@pytest.mark.parametrize(
    ("algo", "change"),
    [
        ("sac", "algo.buffer_size=1000000000000"),
        ("crossq", "algo.batch_size=1000000000000"),
        ("stream_ac", "network.hidden=[10000000, 10000000]"),
        ("dqn", "algo.batch_size=1000000000000"),
        ("ppo", "algo.rollout_steps=1000000000000"),
        ("a2c", "env.num_envs=1000000000000"),
        ("a2c", "network.hidden=[10000000, 10000000]"),
        ("reinforce", "env.max_episode_steps=1000000000000"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused_by_name(algo, change):
    with pytest.raises(Refusal, match="does not fit in memory") as caught:
        plan(*quick(algo), change)
    assert str(caught.value).startswith(change)


@pytest.mark.parametrize("algo", TRAINERS)
def test_the_memory_estimate_covers_all_that_a_learner_holds(algo):
    job = plan(*quick(algo), "network.hidden=[200,200]", "env.num_envs=16")
    held = sum(buffer.nbytes for buffer in learner_of(job).buffers())
    assert held < sum(model_bytes(job.settings, job.spec).values())
