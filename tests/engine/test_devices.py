"""The GPU path. Without a GPU, its twins of the buffers live on the CPU or on the meta device."""

import gc
import pickle
import signal
from contextlib import closing
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from child_work import run_code
from interruptions import StopsAt, folders_for
from kills import results
from support import FUSED, chunk_of, plan, quick, where_used
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rlrun.cli.main import dispatch
from rlrun.engine import cuda
from rlrun.engine.cuda import OnDevice, has_gpu
from rlrun.errors import Refusal
from rlrun.records.summary import Summary
from rlrun.training import gpu_check, loop
from rlrun.training.assembly import build_routine
from rlrun.training.starting import start_routine

needs_gpu = pytest.mark.skipif(not has_gpu(), reason="needs a CUDA GPU")
TWINS_ON_CPU = "cpu:0"

CASES = {algo: quick(algo) for algo in FUSED} | {
    "gaussian": [*quick("a2c", continuous=True), "network.shared=true", "optimizer=rmsprop"],
    "padded": [*quick("ppo"), "algo.rollout_steps=7", "optimizer=sgd"],
    "images": [*quick("dqn", "ImageObs"), "network=cnn", "network.kwargs.channels=[4]"],
    "ou": [*quick("td3"), "algo.noise=ou", "precision=bf16", "network.hidden=[32,32]"],
    "perturbed": [*quick("ddpg"), "algo.noise=parameter", "algo.perturb_every_updates=2"],
}


def members(case):
    algo = CASES[case][0].removeprefix("algo=")
    line = [*CASES[case], "env.normalize_reward=true", "optimizer.schedule=linear"]
    line += ["eval.every_steps=40", *where_used(algo, buffer_size=30, n_steps=3)]
    line += ["env.normalize_obs=true"] * (case != "images")
    return [plan(*line, f"seed={seed}") for seed in (0, 1)]


def train(parent, plans, device, engine="eager", stops=()):
    chunk = replace(chunk_of(plans, folders_for(parent, plans)), device=device, engine=engine)
    for step in (*stops, np.inf):
        summaries = loop.train(chunk, observer := StopsAt(step))
    assert {(s.status, s.engine) for s in summaries} == {("finished", engine)}, observer.notes
    for job, summary in zip(chunk.jobs, summaries, strict=True):
        replace(summary, device=None).write(job.folder)
    return results(parent)


@pytest.fixture(autouse=True)
def prompt_stops(monkeypatch):
    monkeypatch.setattr(loop, "POLL_SECONDS", 0)


@pytest.mark.parametrize("case", CASES)
def test_all_that_the_loop_and_the_entries_share_is_carried_across(case, tmp_path):
    plans = members(case)
    on_twins = train(tmp_path / "twins", plans, TWINS_ON_CPU, stops=[50])
    assert on_twins == train(tmp_path / "plain", plans, "cpu")


class OnlyMeta(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), func
        return result


@pytest.mark.parametrize("case", CASES)
def test_no_entry_touches_the_cpu_or_reads_a_value(case):
    """Either would break a CUDA graph. A meta tensor has no value to read."""
    plans = members(case)
    routine = build_routine([each.settings for each in plans], plans[0].spec)
    routine.dry_run()
    for exchange in OnDevice(routine.entries(), "meta").exchanges.values():
        with OnlyMeta():
            exchange.forward()


def test_cudnn_is_exact_inside_an_entry_and_as_it_was_outside(monkeypatch):
    def flags():
        cudnn = torch.backends.cudnn
        return cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    one = plan(*quick("a2c"))
    runner, inside = OnDevice(build_routine([one.settings], one.spec).entries(), TWINS_ON_CPU), []
    runner.exchanges["act"].forward = lambda: inside.append(flags())
    runner.calls["act"]()
    assert (inside, flags()) == ([(True, False, False)], (False, True, True))


@pytest.mark.parametrize(("engine", "status"), [("auto", "finished"), ("compiled", "failed")])
def test_only_auto_does_without_a_cuda_graph(engine, status, tmp_path, monkeypatch):
    monkeypatch.setattr(cuda, "_graph_of", Mock(side_effect=RuntimeError("it waits")))
    chunk = chunk_of([plan(*quick("a2c"), f"engine={engine}")], [tmp_path])
    chunk = replace(chunk, device=TWINS_ON_CPU, engine="compiled")
    (summary,) = loop.train(chunk, observer := StopsAt(np.inf))
    assert summary.status == status
    assert "it waits" in (summary.error or observer.notes[0])


def spoil(monkeypatch, change):
    """The stand-in device changes what each entry has changed, given its old and new values."""
    on_device = cuda._Exchange.on_device

    def spoilt(exchange):
        twins = [b.detach() for b in exchange.forward.__self__.buffers() if b.is_floating_point()]
        before = [twin.clone() for twin in twins]
        on_device(exchange)
        for twin, old in zip(twins, before, strict=True):
            twin.copy_(change(old, twin))

    monkeypatch.setattr(cuda._Exchange, "on_device", spoilt)


@pytest.mark.parametrize("case", CASES)
def test_the_check_lets_rounding_pass_but_not_wrong_updates(case, monkeypatch):
    chunk = replace(chunk_of(members(case)), device=TWINS_ON_CPU)
    with monkeypatch.context() as patch:
        spoil(patch, lambda old, new: old + (new - old) * 1.0001)
        gpu_check.compare(chunk)
    spoil(monkeypatch, lambda old, new: old + (new - old) * 0.7)
    with pytest.raises(Refusal, match="differ from the CPU's"):
        gpu_check.compare(chunk)


@pytest.mark.parametrize(
    ("result", "expected", "agrees"),
    [
        ([[11.0, 11.01], [11, 11]], [[11.0, 11], [11, 11]], True),
        ([[11.0, 11.05], [11, 11]], [[11.0, 11], [11, 11]], False),  # 2.5% of one member's change
        ([[11.0, np.nan]], [[11.0, 11]], False),
        ([[11.0, np.nan]], [[11.0, np.inf]], True),
    ],
)
def test_errors_are_measured_against_each_members_change(result, expected, agrees):
    result, expected = torch.tensor(result), torch.tensor(expected)
    assert gpu_check.agrees(result, expected, torch.full_like(result, 10), 0.02) == agrees


def run_instead(code, monkeypatch):
    monkeypatch.setattr(gpu_check, "send_failure", partial(run_code, code))


def test_the_check_runs_in_another_process_and_is_remembered(monkeypatch):
    checks, chunk = gpu_check.Checks(), replace(chunk_of(members("a2c")), device=TWINS_ON_CPU)
    assert checks.failure(chunk) == ""
    run_instead("raise SystemExit(3)", monkeypatch)
    assert checks.failure(replace(chunk, width=1)) == ""
    assert "exit status 3" in checks.failure(replace(chunk, width=3))


def test_an_error_on_the_device_is_the_checks_verdict(monkeypatch):
    lack = torch.OutOfMemoryError("CUDA out of memory.\nSee the documentation")
    monkeypatch.setattr(cuda._Exchange, "on_device", Mock(side_effect=lack))
    chunk, pipe = replace(chunk_of(members("a2c")), device=TWINS_ON_CPU), Mock()
    gpu_check.send_failure(pipe, pickle.dumps(chunk))
    pipe.send.assert_called_once_with("CUDA out of memory")


def test_one_ctrl_c_ends_the_check_and_leaves_no_verdict(monkeypatch):
    run_instead(
        "import os, time; time.sleep(0.2); os.kill(os.getppid(), 2); pipe.recv()", monkeypatch
    )
    checks, chunk = gpu_check.Checks(), chunk_of(members("a2c"))
    earlier = signal.signal(signal.SIGINT, lambda *_: None)  # as in a launch
    try:
        with pytest.raises(KeyboardInterrupt):
            checks.failure(chunk)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert not checks.hang and not any(checks.results.values())


@pytest.mark.parametrize(
    ("code", "seconds", "cause"),
    [("import os; os.kill(os.getpid(), 9)", 60, "crashed"), ("while True: pass", 0.1, "no answer")],
)
def test_a_crash_or_a_hang_fails_the_check(code, seconds, cause, monkeypatch):
    run_instead(code, monkeypatch)
    monkeypatch.setattr(gpu_check, "TIMEOUT_SECONDS", seconds)
    assert cause in gpu_check.Checks().failure(chunk_of(members("a2c")))


@pytest.fixture
def failing_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cuda, "has_gpu", lambda: True)
    monkeypatch.setattr(gpu_check.checks, "failure", lambda chunk: "no kernel image")
    yield
    gc.enable()


@pytest.mark.parametrize("command", [[], ["-m", "seed=0,1"], ["tune", "algo.gamma=0.5,0.9"]])
def test_a_typed_gpu_that_fails_is_refused_before_any_folder(command, failing_gpu, tmp_path):
    with pytest.raises(Refusal, match=r"failed its check: no kernel image\. Use device=cpu"):
        dispatch([*command, "device=cuda"])
    assert not list(tmp_path.iterdir())


def test_auto_says_why_it_does_without_the_gpu(tmp_path):
    chunk = replace(chunk_of([plan(*quick("a2c"))], [tmp_path]), gpu_failure="it is broken")
    loop.train(chunk, observer := StopsAt(np.inf))
    assert observer.notes == ["Running on the CPU, as it is broken."]


def test_a3c_is_refused_on_a_gpu():
    with pytest.raises(Refusal, match="Use device=cpu, or algo=a2c"):
        plan(*quick("a3c"), "device=cuda")


@pytest.mark.parametrize("command", [[], ["-m", "seed=0,1"], ["tune", "algo.gamma=0.5,0.9"]])
def test_without_a_gpu_cuda_is_refused_before_any_folder_is_made(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cuda, "has_gpu", lambda: False)
    with pytest.raises(Refusal, match="torch sees no GPU"):
        dispatch([*command, "device=cuda"])
    gc.enable()
    assert not list(tmp_path.iterdir())


def test_a_run_from_a_gpu_goes_on_without_one(rlrun, tmp_path):
    line = [word for word in quick("dqn") if not word.startswith("device")]
    assert rlrun(*line, "hydra.run.dir=run").returncode == 0
    config = tmp_path / "run/.hydra/config.yaml"
    config.write_text(config.read_text().replace("device: auto", "device: cuda"))
    refused = rlrun("resume", "run", "total_steps=200", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (refused.returncode, "Use device=cpu" in refused.stderr) == (2, True)
    assert rlrun("resume", "run", "total_steps=200", "device=cpu").returncode == 0
    assert Summary.read(tmp_path / "run").steps == 200


@needs_gpu
@pytest.mark.parametrize("case", CASES)
def test_a_gpu_passes_its_check(case):
    gpu_check.compare(replace(chunk_of(members(case)), device="cuda", engine="compiled"))


@needs_gpu
@pytest.mark.parametrize("case", CASES)
def test_a_gpu_learns_what_the_cpu_does(case):
    def weights(device):
        chunk = replace(chunk_of(members(case)), device=device)
        with closing(start_routine(chunk, print)[0]) as routine:
            for _ in range(3):
                routine.advance()
                routine.take_episodes()
            routine.download()
            return {n: a.copy() for n, a in routine.learner.state(1).items() if ".weights." in n}

    expected = weights("cpu")
    for name, array in weights("cuda").items():
        assert np.median(np.abs(array - expected[name])) < 1e-4, name


@needs_gpu
@pytest.mark.parametrize("case", CASES)
def test_cuda_graphs_equal_eager_calls_and_resume_exactly(case, tmp_path):
    plans = members(case)
    whole = train(tmp_path / "whole", plans, "cuda", "compiled")
    assert train(tmp_path / "parts", plans, "cuda", "compiled", stops=[50]) == whole
    eager = train(tmp_path / "eager", plans, "cuda")
    assert all(whole[name] == eager[name] for name in whole if "weights" in name)


@needs_gpu
def test_a_sweep_trains_on_the_gpu(rlrun, tmp_path):
    line = [word for word in quick("sac") if not word.startswith(("device", "engine"))]
    result = rlrun("-m", *line, "device=cuda", "seed=0,1,2", "hydra.sweep.dir=sweep")
    assert result.returncode == 0, result.stderr
    summary = Summary.read(tmp_path / "sweep/seed=2")
    assert (summary.device, summary.engine) == ("cuda", "compiled")
