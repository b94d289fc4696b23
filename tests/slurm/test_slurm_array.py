"""Both ends of an array, with Slurm's answers scripted."""

import pickle
import signal
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from interruptions import folders_for, train_until
from kills import results
from support import chunk_of, plan, quick

from rlrun.analysis.diagnosis import rules
from rlrun.config.overrides import parse
from rlrun.engine import cuda
from rlrun.launch.slurm import queue, sending, task
from rlrun.launch.slurm import watch as watching
from rlrun.launch.slurm.queue import Entry, SlurmError
from rlrun.launch.slurm.request import on_resume
from rlrun.launch.slurm.submission import Submission
from rlrun.launch.slurm.task import ArrayTask
from rlrun.launch.workers import Stop, give_up
from rlrun.records.checkpoint import LATEST
from rlrun.records.summary import Diagnosis, Summary
from rlrun.training import gpu_check


def answer(state, reason="None"):
    return {0: Entry("7_0", state, reason)}


@pytest.fixture
def watch(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "POLL_SECONDS", 0)
    monkeypatch.setattr(queue, "run", Mock())
    jobs = chunk_of([plan(*quick("a2c"))], [tmp_path]).jobs
    return watching.Watch(Submission.create(tmp_path, [[tmp_path]]), jobs, Mock(), Stop())


def test_a_hiccup_of_squeue_is_not_a_death(watch, tmp_path, monkeypatch):
    running, failure = answer("RUNNING"), SlurmError("Socket timed out")
    answers = [running, failure, failure, {}, {}, {}, running, answer("PREEMPTED"), running]
    monkeypatch.setattr(queue, "entries", Mock(side_effect=[*answers, answer("COMPLETED")]))
    assert not any(watch.look() for _ in answers)
    Summary("finished", 0).write(tmp_path)
    assert watch.until_over()[tmp_path].status == "finished"


@pytest.fixture
def diagnosis(monkeypatch):
    """What every run is found to have."""
    found = Diagnosis("no learning", "Flat.", "optimizer.lr=1")
    monkeypatch.setattr(rules, "diagnose", lambda *_: [found])
    return found


def test_a_job_that_ends_before_its_chunk_is_diagnosed(watch, diagnosis, tmp_path, monkeypatch):
    answers = [answer("RUNNING"), answer("NODE_FAIL")]
    monkeypatch.setattr(queue, "entries", Mock(side_effect=answers))
    Summary("finished", 0).write(tmp_path)
    assert watch.until_over()[tmp_path].diagnoses == [diagnosis]
    assert Summary.read(tmp_path).diagnoses == [diagnosis]


def test_a_dead_process_leaves_ended_jobs_diagnosed_and_others_unscored(watch, diagnosis, tmp_path):
    def after(status):
        Summary(status, 0, eval_return_mean=5.0).write(tmp_path)
        summary = give_up(watch.jobs[0], Mock(), "failed", "killed")
        assert summary == Summary.read(tmp_path)
        return summary.status, summary.eval_return_mean, summary.diagnoses

    assert after("finished") == ("finished", 5, [diagnosis])
    assert after("running") == ("failed", None, [])


def test_a_task_that_can_never_start_is_cancelled(watch, tmp_path, monkeypatch):
    answers = [answer("PENDING", "PartitionTimeLimit")] * 2 + [answer("CANCELLED")] * 2
    monkeypatch.setattr(queue, "entries", Mock(side_effect=answers))
    summary = watch.until_over()[tmp_path]
    assert summary.status == "failed"
    assert "PartitionTimeLimit" in summary.error
    queue.run.assert_called_once_with("scancel", "7_0")


def test_a_hang_up_leaves_the_array_to_itself(watch):
    watch.stop.shared.value = signal.SIGHUP
    with pytest.raises(SystemExit) as ending:
        watch.until_over()
    assert (ending.value.code, watch.submission.claim.exists()) == (129, True)
    queue.run.assert_not_called()


@pytest.mark.parametrize(
    ("options", "at_once"), [([], 1), (["+hydra.launcher.options.exclusive=true"], 2)]
)
def test_tasks_on_a_single_instance_env_never_share_a_node(options, at_once, tmp_path, monkeypatch):
    executor = Mock(**{"map_array.return_value": [Mock(job_id="7_0")]})
    monkeypatch.setattr(sending.submitit, "SlurmExecutor", Mock(return_value=executor))
    monkeypatch.setattr(queue, "largest_array", lambda: 9)
    chunk = chunk_of([plan(*quick("a2c"))], [tmp_path])
    chunk = replace(chunk, spec=replace(chunk.spec, one_at_a_time=True))
    settings = on_resume(tmp_path, list(map(parse, ["hydra/launcher=slurm", *options])))
    sending._submit([chunk, chunk], settings, tmp_path, Mock())
    assert executor.update_parameters.call_args.kwargs["array_parallelism"] == at_once


def run_task(root, chunk, *options):
    settings = on_resume(root, list(map(parse, ["hydra/launcher=slurm", *options])))
    submission = Submission.create(root, [])
    ArrayTask(submission, 0, settings, Path.cwd(), [], pickle.dumps([chunk])).run()
    return submission


@pytest.mark.parametrize(("device", "status"), [("auto", "finished"), ("cuda", "failed")])
def test_a_node_whose_gpu_fails_plans_anew(device, status, tmp_path, monkeypatch):
    monkeypatch.setattr(signal, "signal", Mock())
    monkeypatch.setattr(cuda, "has_gpu", lambda: True)
    monkeypatch.setattr(gpu_check.checks, "failure", lambda chunk: "too old")
    plans = [plan(*quick("a2c"), f"seed={seed}", f"device={device}") for seed in range(2)]
    chunk = replace(chunk_of(plans, folders_for(tmp_path, plans)), device="cuda")
    submission = run_task(tmp_path, chunk, "hydra.launcher.gpus=1")
    for job in chunk.jobs:
        assert (summary := Summary.read(job.folder)).status == status
        assert "too old" in (summary.error or submission.notes(0).read_text())


def test_a_task_trains_a_users_env_in_a_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(signal, "signal", Mock())
    monkeypatch.setattr(task, "train_in_workers", in_workers := Mock(return_value={}))
    chunk = chunk_of([plan(*quick("a2c"))], [tmp_path])
    run_task(tmp_path, replace(chunk, spec=replace(chunk.spec, is_stock=False)))
    (part,), limit, *_ = in_workers.call_args.args
    assert (part.jobs, limit) == (chunk.jobs, 1)


def test_a_task_takes_up_each_job_where_a_hard_kill_left_it(diagnosis, tmp_path, monkeypatch):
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
    run_task(tmp_path, chunk_of(plans, folders_for(parts, plans)))
    whole, resumed = (
        {name: value for name, value in results(folder).items() if "summary" not in name}
        for folder in (tmp_path / "whole", parts)
    )
    assert resumed == whole
    assert (parts / "2/rlrun.log").read_text() == finished_log
    assert [Summary.read(parts / slot).diagnoses for slot in "012"] == [[diagnosis]] * 3
