"""Which trials a study proposes and stops, and the chunks that they train in."""

import math
import sqlite3
from dataclasses import replace
from functools import partial

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution
from support import Silent, chunk_of, plan, quick, scalars

from rlrun.errors import Refusal
from rlrun.launch import grouping
from rlrun.launch.jobs import Pending
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.summary import Summary
from rlrun.settings import Job
from rlrun.training.loop import train
from rlrun.tune.packing import Packer, pause_step
from rlrun.tune.search import score
from rlrun.tune.study import Request, Study

REQUEST = Request([], None, trials=8, seeds=4, batch=4, confirm=8, sampler="tpe", stop_early=True)
LINE = {"x": FloatDistribution(0, 1)}


def ask(study, distributions=LINE, grid=None):
    study.ask(distributions, lambda params: [f"x={params['x']}"], seed=0, grid=grid)
    return {trial.number: trial.params["x"] for trial in study.running()}


def running(study):
    return [trial.number for trial in study.running()]


def test_trials_below_the_median_of_all_so_far_are_stopped(tmp_path):
    study = Study.create(tmp_path / "study.db", REQUEST, [])
    ask(study)
    study.tell(25, {0: 10, 1: 40, 2: 20, 3: 30})  # the median is 25
    assert running(study) == [1, 3]
    study.tell(50, {1: 50, 3: 50})  # a tie stops neither
    study.tell(100, {1: 60, 3: -math.inf})
    ask(study)
    study.tell(25, {4: 5, 5: 19, 6: -math.inf, 7: 20})  # of all eight it is 19.5
    assert running(study) == [7]

    stored = optuna.load_study(study_name=None, storage=f"sqlite:///{study.file}")
    states = "PRUNED COMPLETE PRUNED PRUNED PRUNED PRUNED PRUNED RUNNING"
    assert [trial.state.name for trial in stored.trials] == states.split()
    assert (stored.best_trial.number, stored.best_value) == (1, 60)


def test_proposals_close_in_on_the_best_value_and_survive_reopening(tmp_path):
    request = replace(REQUEST, trials=32, batch=8, stop_early=False)
    study = Study.create(tmp_path / "study.db", request, [])
    misses = []
    for batch in range(4):
        reopened = Study.open(study.file) if batch == 2 else None
        asked = ask(study)
        assert reopened is None or ask(reopened) == asked
        study.tell(100, {number: -abs(x - 0.8) for number, x in asked.items()})
        misses += [abs(x - 0.8) for x in asked.values()]
    assert ask(study) == {}
    assert np.median(misses[16:]) < 0.2  # uniform samples have a median of 0.3


def test_a_small_grid_is_tried_once(tmp_path):
    study = Study.create(tmp_path / "study.db", REQUEST, [])
    choices, tried = list("abcde"), []
    grid = [{"x": choice} for choice in choices]
    while asked := ask(study, {"x": CategoricalDistribution(choices)}, grid):
        study.tell(100, dict.fromkeys(asked, 1.0))
        tried += asked.values()
    assert tried == choices


def test_a_study_needs_no_optional_part_of_sqlite(tmp_path, monkeypatch):
    class Minimal(sqlite3.Connection):
        serialize = deserialize = None

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Minimal))
    (folder := tmp_path / "50%?#").mkdir()
    (folder / "study.db.tmp").write_text("left by a kill")
    Study.create(folder / "study.db", REQUEST, [])
    assert Study.open(folder / "study.db").request == REQUEST
    assert [file.name for file in folder.iterdir()] == ["study.db"]


@pytest.mark.parametrize("content", [b"", b"text", b"SQLite format 3\0" + bytes(200)])
def test_a_damaged_study_is_refused_and_left_alone(tmp_path, content):
    (file := tmp_path / "study.db").write_bytes(content)
    with pytest.raises(Refusal, match="Restore it"):
        Study.open(file)
    assert file.read_bytes() == content


def test_a_diverged_seed_counts_as_the_worst():
    def seeds(*returns):
        return [Summary("finished" if r else "diverged", 0, eval_return_mean=r) for r in returns]

    assert score(seeds(10, 20, 30, 1000)) == 25
    assert score(seeds(10, 20, 30, None)) == 15
    assert score(seeds(10, 20, None, None)) == score(seeds(10, 20, None)) == -math.inf


def packed(packer, planned, count):
    jobs = [(Job(planned.settings, {}, number), planned.spec) for number in range(count)]
    return packer.pack(jobs, Pending(range(count), {}))


def test_as_trials_drop_out_chunks_stay_full_and_need_no_other_graph():
    packer, planned = Packer(replace(REQUEST, trials=32, batch=8), 1), plan("total_steps=1001")
    stages = [packed(packer, planned, count) for count in (32, 12, 4)]
    assert [sum(chunk.width for chunk in chunks) for chunks in stages] == [32, 12, 4]
    assert all(len(chunks) > 1 for chunks in stages)
    assert len({(c.engine, c.threads) for chunks in stages for c in chunks}) == 1
    assert pause_step(planned.settings, 50) == 501


def test_the_engine_is_chosen_for_the_whole_search(monkeypatch):
    monkeypatch.setattr(grouping, "find_compiler", lambda: "c++")
    planned = plan("total_steps=5e4")

    def engine(trials, structures=1):
        packer = Packer(replace(REQUEST, trials=trials), structures)
        return packed(packer, planned, 16)[0].engine

    assert (engine(4), engine(400), engine(400, math.inf)) == ("eager", "compiled", "eager")


@pytest.mark.parametrize("algo", ["a2c", "reinforce", "stream_ac", "sac", "crossq"])
def test_a_job_that_pauses_and_moves_up_learns_as_if_it_had_not(tmp_path, algo):
    lines = [*quick(algo), "optimizer.schedule=linear"]
    plans = [plan(*lines, f"seed={seed}", f"optimizer.lr={seed}e-3") for seed in (1, 2)]
    folders = [tmp_path / name for name in ("stopped", "kept", "other", "straight")]
    for folder in folders:
        folder.mkdir()
    train(chunk_of(plans, folders[2:]), Silent())

    chunk = chunk_of(plans, folders[:2])
    paused = train(replace(chunk, pause_at=40), Silent())
    assert all(s.status == "interrupted" and 40 <= s.steps < 60 for s in paused)
    assert all(s.eval_return_mean is not None for s in paused)
    saved = {folders[1]: Checkpoint.open(folders[1] / LATEST)}
    (moved,) = Packer(REQUEST, 1).pack([(chunk.jobs[1], chunk.spec)], Pending(saved, saved))
    assert (moved.slots, moved.width) == ((0,), 1)
    assert [summary.status for summary in train(moved, Silent())] == ["finished"]

    kept, straight = (Checkpoint.open(folders[n] / LATEST).arrays("learner.") for n in (1, 3))
    for name, array in straight.items():
        np.testing.assert_allclose(kept[name], array, rtol=1e-3, atol=1e-5, err_msg=name)
    assert scalars(folders[1])["lr/actor"] == scalars(folders[3])["lr/actor"]
