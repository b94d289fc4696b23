from pathlib import Path

import pytest
from support import plan

from rlrun.records.checkpoint import Checkpoint
from rlrun.settings import Job
from rlrun.sweep import grouping


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(grouping, "available_cores", lambda: 4)


def chunks(*lines):
    plans = [plan("preset=null", *line.split()) for line in lines]
    jobs = [Job(each.settings, {}, Path(str(number))) for number, each in enumerate(plans)]
    return grouping.make_chunks(jobs, [each.task for each in plans])


def seeds(line, count):
    return [f"{line} seed={seed}" for seed in range(count)]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(("jobs", "sizes"), [(1, [1]), (5, [3, 2]), (16, [8, 8]), (20, [5] * 4)])
def test_chunks_have_one_width_whatever_the_workers(jobs, sizes, workers):
    made = chunks(*seeds(f"algo=ppo workers={workers}", jobs))
    assert [len(chunk.jobs) for chunk in made] == sizes
    assert {(chunk.width, chunk.threads) for chunk in made} == {(sizes[0], 1)}


def test_numbers_fuse_and_structures_do_not():
    numbers = ["optimizer.lr=0.1", "algo.gamma=0.5", "env.reward_scale=2", "optimizer.eps=0.1"]
    made = chunks(
        *numbers, "network.hidden=[8]", "algo.rollout_steps=3", "env.kwargs.render_mode=null"
    )
    assert [len(chunk.jobs) for chunk in made] == [2, 2, 1, 1, 1]


def test_large_networks_train_alone_and_share_out_the_cores():
    large = "algo=sac network.hidden=[512,512] algo.buffer_size=1000"
    assert [(c.width, c.threads) for c in chunks(large)] == [(1, 4)]
    assert {(c.width, c.threads) for c in chunks(*seeds(large, 2))} == {(1, 2)}
    assert {(c.width, c.threads) for c in chunks(*seeds(large, 6))} == {(1, 1)}


def test_a_large_but_rare_update_does_not_make_a_run_heavy():
    made = chunks(*seeds("algo=reinforce env.num_envs=8", 4))
    assert [(chunk.width, chunk.threads) for chunk in made] == [(2, 1)] * 2


@pytest.mark.parametrize(
    ("line", "jobs", "shape"),
    [
        ("algo=ppo", 1, ("cpu", 1)),
        ("algo=ppo", 8, ("cpu", 4)),
        ("algo=ppo env.num_envs=4 total_steps=1e6", 300, ("cuda", 150)),
        ("algo=ppo env.num_envs=4 total_steps=1e6 env.backend=gymnasium", 300, ("cpu", 8)),
        ("algo=sac network.hidden=[1024,1024] algo.buffer_size=1000", 1, ("cuda", 1)),
        ("algo=sac network.hidden=[1024,1024] algo.buffer_size=1000 total_steps=9", 1, ("cpu", 1)),
        ("algo=a3c network.hidden=[1024,1024]", 1, ("cpu", 1)),
        ("algo=ppo device=cuda", 8, ("cuda", 8)),
    ],
)
def test_auto_takes_a_gpu_for_large_networks_and_wide_sweeps(line, jobs, shape):
    one = plan("preset=null", *line.split())
    made = grouping.make_chunks([Job(one.settings, {}, Path())] * jobs, [one.task] * jobs, gpu=True)
    assert {(chunk.device, chunk.width) for chunk in made} == {shape}


@pytest.mark.parametrize(
    ("was", "gpu", "device"), [("cuda", True, "cuda"), ("cuda", False, "cpu"), (None, True, "cpu")]
)
@pytest.mark.parametrize("chosen", ["algo=ppo", "algo=sac network.hidden=[1024,1024]"])
def test_under_auto_a_resumed_job_keeps_its_device_if_it_can(chosen, was, gpu, device, monkeypatch):
    monkeypatch.setattr(grouping, "has_gpu", lambda: gpu)
    place = {"width": 1, "slot": 0, "engine": "eager", "threads": 1}
    saved = {Path("0"): Checkpoint(Path(), {"place": place, "position": {}, "device": was})}
    assert [chunk.device for chunk in grouping.regroup(chunks(chosen), saved, saved)] == [device]
