"""Stopped and resumed equals uninterrupted."""

import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from interruptions import train_until
from kills import results, torture
from safetensors.numpy import save_file
from support import FUSED, episodes, plan, quick, scalars, where_used

from rlrun import train, train_sweep
from rlrun.cli import resume
from rlrun.errors import Refusal
from rlrun.records import checkpoint
from rlrun.records.checkpoint import BEST, LATEST, Checkpoint
from rlrun.records.lock import locked
from rlrun.records.summary import Summary
from rlrun.training import loop

FORMAT_1 = Path(__file__).parents[1] / "releases/0.2.0/runs/sweep"
STATEFUL = [
    *("env.normalize_obs=true", "env.normalize_reward=true", "optimizer.schedule=linear"),
    *("total_steps=160", "log.every_steps=37", "eval.every_steps=45", "log.figures=true"),
    "solved.window=3",
]


def members(algo, *more):
    replay = where_used(algo, buffer_size=50, n_steps=2)  # wraps around
    return [plan(*quick(algo), *STATEFUL, *replay, *more, f"seed={seed}") for seed in (0, 1)]


def assert_resumes_exactly(tmp_path, plans):
    summaries, _ = train_until(tmp_path / "whole", plans)
    assert {summary.status for summary in summaries} == {"finished"}
    for step in (1, 45, 101):
        summaries, notes = train_until(tmp_path / "parts", plans, step)
        assert {summary.status for summary in summaries} == {"interrupted"}
        assert not notes
    train_until(tmp_path / "parts", plans)
    assert results(tmp_path / "parts") == results(tmp_path / "whole")


@pytest.mark.parametrize("algo", FUSED)
def test_every_algorithm_resumes_exactly(tmp_path, algo):
    assert_resumes_exactly(tmp_path, members(algo))


@pytest.mark.parametrize(
    "case",
    [
        "ppo env.backend=gymnasium optimizer=rmsprop network.shared=true",
        "a2c env.backend=async optimizer=sgd optimizer.momentum=0.9",
        "stream_ac env=pendulum env.num_envs=1 optimizer=adamax",
        "ddpg algo.noise=ou",
        "ddpg algo.noise=parameter algo.perturb_every_updates=3",
        "ppo env=lunar_lander env.randomize.gravity=[-11,-5]",
        "sac env=hopper",
    ],
)
def test_other_envs_and_options_resume_exactly(tmp_path, case):
    assert_resumes_exactly(tmp_path, members(*case.split()))


def test_what_was_written_after_the_checkpoint_is_dropped(tmp_path):
    plans = members("dqn")
    train_until(tmp_path / "whole", plans)
    train_until(tmp_path / "parts", plans, 40)
    kept = {file: file.read_bytes() for file in tmp_path.glob(f"parts/*/{LATEST}")}
    train_until(tmp_path / "parts", plans, 120)
    for file, content in kept.items():  # as if it had been killed before it saved again
        file.write_bytes(content)
        file.with_name(".tmp123").write_bytes(content[:100])
    train_until(tmp_path / "parts", plans)
    assert results(tmp_path / "parts") == results(tmp_path / "whole")


def test_an_env_that_cannot_be_restored_starts_a_new_episode(tmp_path, monkeypatch):
    (tmp_path / "unseeded.py").write_text(
        "import os, gymnasium, numpy, probe_envs\n"
        "class Unseeded(probe_envs.Forever):\n"
        "    def observe(self): return numpy.float32([int.from_bytes(os.urandom(2)) / 2**16])\n"
        "gymnasium.register('Unseeded-v0', Unseeded, max_episode_steps=5)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    plans = [plan(*quick("a2c", "Forever"), "env.id=unseeded:Unseeded-v0")]
    train_until(tmp_path, plans, step=8)
    (summary,), notes = train_until(tmp_path, plans)
    assert summary.status == "finished"
    assert "a new one began" in notes[0]
    assert {(row["return"], row["length"]) for row in episodes(tmp_path / "0")} == {(5, 5)}


def test_a3c_goes_on_from_its_shared_weights(tmp_path):
    plans = [plan(*quick("a3c"), "total_steps=3000")]
    (first,), _ = train_until(tmp_path, plans, step=500)
    before = Checkpoint.open(tmp_path / "0" / LATEST).arrays("learner.")
    (second,), _ = train_until(tmp_path, plans)
    after = Checkpoint.open(tmp_path / "0" / LATEST).arrays("learner.")
    assert (first.status, second.status) == ("interrupted", "finished")
    (count,) = (name for name in before if name.endswith("actor_optimizer.square_bias"))
    assert after[count] > before[count] > 0
    for points in scalars(tmp_path / "0").values():
        assert (np.diff([step for step, _ in points]) > 0).all()


def test_the_best_policy_is_that_of_the_best_evaluation(tmp_path):
    train_until(tmp_path, members("td3", "optimizer.lr=0.05"))
    for folder in tmp_path.iterdir():
        step, value = max(reversed(scalars(folder)["return/eval"]), key=lambda point: point[1])
        header = Checkpoint.open(folder / BEST).header
        assert (header["steps"], header["return"]) == (step, pytest.approx(value))


@pytest.mark.slow
def test_runs_and_sweeps_survive_real_kills(tmp_path):
    landed = torture(["mixed_sweep"], kills=4, seed=0, root=tmp_path)
    assert landed.total() == 4


@pytest.fixture
def resumed(monkeypatch):
    """`rlrun resume` in process."""
    monkeypatch.setattr("gc.freeze", lambda: None)
    return lambda *arguments: resume.main(list(map(str, arguments)))


@pytest.fixture
def old_run(tmp_path):
    return shutil.copytree(FORMAT_1 / "algo=td3", tmp_path / "an old run")


def snapshot(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and file.name != ".lock"]
    return {file: file.read_bytes() for file in files}


def test_an_extended_run_equals_a_longer_one_and_keeps_its_config(resumed, tmp_path):
    run = tmp_path / "run"
    assert train(*quick("ppo"), f"hydra.run.dir={run}").summary.status == "finished"
    config = snapshot(run / ".hydra")
    assert resumed(run, "total_steps=1.92e2") == 0
    train_until(tmp_path, [plan(*quick("ppo"), "total_steps=192")])
    extended, longer = (Checkpoint.open(f / LATEST).arrays() for f in (run, tmp_path / "0"))
    assert all(np.array_equal(extended[name], longer[name]) for name in longer)
    assert episodes(run) == episodes(tmp_path / "0")
    assert snapshot(run / ".hydra") == config

    finished = snapshot(run)
    assert resumed(run) == 0
    assert snapshot(run) == finished


def test_a_sweep_skips_finished_jobs_and_restarts_those_without_a_checkpoint(resumed, tmp_path):
    sweep = tmp_path / "sweep"
    runs = train_sweep(*quick("a2c"), "seed=range(5)", f"hydra.sweep.dir={sweep}").runs
    assert [run.summary.status for run in runs] == ["finished"] * 5
    expected, untouched = results(sweep), snapshot(sweep / "seed=0")
    shutil.rmtree(sweep / "seed=1" / LATEST.parent)
    replace(Summary.read(sweep / "seed=1"), status="running").write(sweep / "seed=1")
    for file in (sweep / "seed=4").iterdir():  # this job had not begun
        if file.name != ".hydra":
            shutil.rmtree(file) if file.is_dir() else file.unlink()
    # This one was killed between its last checkpoint and its summary.
    replace(Summary.read(sweep / "seed=2"), status="running").write(sweep / "seed=2")
    (sweep / "results.csv").unlink()

    assert resumed(sweep) == 0
    assert results(sweep) == expected
    assert snapshot(sweep / "seed=0") == untouched
    assert Counter(
        Checkpoint.open(f).header["place"]["width"] for f in sweep.rglob(LATEST.name)
    ) == {3: 5}
    assert (sweep / "results.csv").exists()


def flip_a_bit(run):
    content = bytearray((run / LATEST).read_bytes())
    content[-50] ^= 1
    (run / LATEST).write_bytes(content)


def edit(file, old, new):
    assert old in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old, new))


DAMAGE = {
    "fails its checksum": flip_a_bit,
    "damaged": lambda run: (run / LATEST).write_bytes((run / LATEST).read_bytes()[:2000]),
    "Upgrade rlrun": lambda run: save_file(
        {}, run / LATEST, {"format": str(checkpoint.FORMAT + 1)}
    ),
    "episodes.csv is missing or was edited": lambda run: edit(run / "episodes.csv", b"\n", b"\r\n"),
    "algo.gamma is 0.5": lambda run: edit(
        run / ".hydra/config.yaml", b"gamma: 0.99", b"gamma: 0.5"
    ),
    "cannot be extended": lambda run: shutil.rmtree(run / LATEST.parent),
    "not a run's folder": lambda run: shutil.rmtree(run / ".hydra"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_run_is_refused_and_left_as_it_is(resumed, old_run, message):
    DAMAGE[message](old_run)
    before = snapshot(old_run)
    with pytest.raises(Refusal, match=message):
        resumed(old_run, "total_steps=300")
    assert snapshot(old_run) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("optimizer.lr=0.1", "optimizer.lr cannot be changed"),
        ("total_step=900", "Did you mean total_steps"),
        ("total_steps=10", "below the 96 steps"),
        ("total_steps=many", "a whole number"),
        ("total_steps=200,300", "one value"),
    ],
)
def test_an_override_is_applied_or_refused_by_name(resumed, old_run, change, message):
    before = snapshot(old_run)
    with pytest.raises(Refusal, match=message):
        resumed(old_run, change)
    assert snapshot(old_run) == before


def test_a_finished_run_whose_checkpoints_were_deleted_is_not_trained_again(resumed, old_run):
    shutil.rmtree(old_run / LATEST.parent)
    before = snapshot(old_run)
    assert resumed(old_run) == 0
    assert snapshot(old_run) == before


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"status": "lost", "seed": 0, "figures": 0}'])
def test_a_damaged_summary_is_written_anew_from_the_checkpoint(resumed, old_run, content):
    before = Summary.read(old_run)
    (old_run / "summary.json").write_text(content)
    assert resumed(old_run) == 0
    after = Summary.read(old_run)
    assert (after.steps, after.eval_return_mean) == (before.steps, before.eval_return_mean)


def test_two_commands_cannot_train_in_one_folder(rlrun, tmp_path):
    sweep = shutil.copytree(FORMAT_1, tmp_path / "sweep")
    with locked(sweep):
        result = rlrun("resume", sweep / "algo=a2c", "total_steps=300")
    assert result.returncode == 2
    assert "Another rlrun is training" in result.stderr


def test_weights_that_change_while_they_are_saved_do_not_damage_the_file(tmp_path, monkeypatch):
    """As A3C's other workers do."""
    routines, start_routine = [], loop.start_routine

    def start_and_keep(*arguments):
        routines.append(start_routine(*arguments))
        return routines[0]

    def step_and_save(*arguments):
        for tensor in routines[0][0].shared_tensors()[1:]:
            tensor.add_(1e-3)
        save_file(*arguments)

    monkeypatch.setattr(loop, "start_routine", start_and_keep)
    monkeypatch.setattr(checkpoint, "save_file", step_and_save)
    (summary,), _ = train_until(tmp_path, [plan(*quick("a3c"), "algo.workers=1")])
    assert summary.status == "finished"
    for file in (LATEST, BEST):
        assert Checkpoint.open(tmp_path / "0" / file).arrays("learner.")
