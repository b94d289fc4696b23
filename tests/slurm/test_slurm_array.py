"""Both ends of an array, with Slurm's answers scripted."""

import pickle
import signal
from pathlib import Path
from unittest.mock import Mock

import pytest
from interruptions import folders_for, train_until
from kills import results
from support import chunk_of, plan, quick

from rlrun.cli.overrides import parse
from rlrun.cli.slurm import on_resume
from rlrun.records.checkpoint import LATEST
from rlrun.records.summary import Summary
from rlrun.sweep import slurm_queue, slurm_watch
from rlrun.sweep.slurm_queue import Entry, SlurmError
from rlrun.sweep.slurm_submission import Submission
from rlrun.sweep.slurm_task import ArrayTask
from rlrun.sweep.workers import Stop


def answer(state, reason="None"):
    return {0: Entry("7_0", state, reason)}


@pytest.fixture
def watch(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm_watch, "POLL_SECONDS", 0)
    monkeypatch.setattr(slurm_queue, "run", Mock())
    jobs = chunk_of([plan(*quick("a2c"))], [tmp_path]).jobs
    return slurm_watch.Watch(Submission.create(tmp_path, [[tmp_path]]), jobs, Mock(), Stop())


def test_a_hiccup_of_squeue_is_not_a_death(watch, tmp_path, monkeypatch):
    running, failure = answer("RUNNING"), SlurmError("Socket timed out")
    answers = [running, failure, failure, {}, {}, {}, running, answer("PREEMPTED"), running]
    monkeypatch.setattr(slurm_queue, "entries", Mock(side_effect=[*answers, answer("COMPLETED")]))
    assert not any(watch.look() for _ in answers)
    Summary("finished", 0).write(tmp_path)
    assert watch.until_over()[tmp_path].status == "finished"


def test_a_task_that_can_never_start_is_cancelled(watch, tmp_path, monkeypatch):
    answers = [answer("PENDING", "PartitionTimeLimit")] * 2 + [answer("CANCELLED")] * 2
    monkeypatch.setattr(slurm_queue, "entries", Mock(side_effect=answers))
    summary = watch.until_over()[tmp_path]
    assert summary.status == "failed"
    assert "PartitionTimeLimit" in summary.error
    slurm_queue.run.assert_called_once_with("scancel", "7_0")


def test_a_task_takes_up_each_job_where_a_hard_kill_left_it(tmp_path, monkeypatch):
    plans, parts = [plan(*quick("a2c"), f"seed={seed}") for seed in range(3)], tmp_path / "parts"
    train_until(tmp_path / "whole", plans)
    kept = {}
    for slot, step in enumerate((20, 50)):
        train_until(parts, plans, step)
        for name in (LATEST, "summary.json"):
            kept[parts / str(slot) / name] = (parts / str(slot) / name).read_bytes()
    train_until(parts, plans)
    for file, content in kept.items():
        file.write_bytes(content)
    finished_log = (parts / "2/rlrun.log").read_text()

    monkeypatch.setattr(signal, "signal", Mock())
    settings = on_resume(tmp_path, [parse("hydra/launcher=slurm")])
    chunks = pickle.dumps([chunk_of(plans, folders_for(parts, plans))])
    ArrayTask(Submission.create(tmp_path, []), 0, settings, Path.cwd(), [], chunks).run()
    whole, resumed = (
        {name: value for name, value in results(folder).items() if "summary" not in name}
        for folder in (tmp_path / "whole", parts)
    )
    assert resumed == whole
    assert (parts / "2/rlrun.log").read_text() == finished_log
