from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import plan

from rlrun.errors import Refusal
from rlrun.launch import grouping
from rlrun.launch.host import Host
from rlrun.launch.jobs import Pending
from rlrun.records.checkpoint import Checkpoint
from rlrun.settings import Job
from rlrun.training import gpu_check
from rlrun.training.memory import workers_that_fit
from rlrun.tune.packing import Packer
from rlrun.tune.study import Request

CPU = Host(cores=4, memory_bytes=2**36, has_gpu=False)
GPU = replace(CPU, has_gpu=True)
WIDE = "algo=sac network.hidden=[512,512] algo.buffer_size=1000"


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    """Its `failure` is what every check finds."""
    found = SimpleNamespace(failure="")
    monkeypatch.setattr(gpu_check.checks, "failure", lambda chunk: found.failure)
    return found


def chunks(*lines, host=CPU):
    plans = [plan("preset=null", *line.split()) for line in lines]
    jobs = [Job(each.settings, {}, Path(str(number))) for number, each in enumerate(plans)]
    return grouping.make_chunks(jobs, [each.spec for each in plans], host=host)


def copies(line, count, **traits):
    """The jobs of a sweep over seeds, and their tasks."""
    one = plan("preset=null", *line.split())
    jobs = [Job(one.settings, {}, Path(str(number))) for number in range(count)]
    return jobs, [replace(one.spec, **traits)] * count


def shapes(made):
    return [(chunk.device, chunk.width, chunk.engine, chunk.threads) for chunk in made]


def saved_in(jobs, device, width):
    place = {"width": width, "engine": "eager", "threads": 1}
    header = {"position": {"ticks": 8}, "device": device}
    return {
        job.folder: Checkpoint(Path(), header | {"place": place | {"slot": slot}})
        for slot, job in enumerate(jobs)
    }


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
        ("algo=ppo env.num_envs=4 total_steps=1e6", 300, ("cpu", 8)),
        ("algo=sac network.hidden=[200,200] algo.buffer_size=1000", 64, ("cpu", 1)),
        ("algo=sac network.hidden=[256,256] algo.buffer_size=1000", 64, ("cuda", 64)),
        ("algo=sac network.hidden=[1024,1024] algo.buffer_size=1000", 1, ("cuda", 1)),
        ("algo=sac network.hidden=[1024,1024] algo.buffer_size=1000 total_steps=9", 1, ("cpu", 1)),
        ("algo=a3c network.hidden=[1024,1024]", 1, ("cpu", 1)),
        ("algo=ppo device=cuda", 8, ("cuda", 8)),
    ],
)
def test_auto_takes_a_gpu_only_for_wide_layers(line, jobs, shape):
    made = grouping.make_chunks(*copies(line, jobs), host=GPU)
    assert {(chunk.device, chunk.width) for chunk in made} == {shape}


def test_auto_takes_a_gpu_for_images():
    line = "algo=sac network.hidden=[200,200] algo.buffer_size=1000"
    assert grouping.make_chunks(*copies(line, 64, is_image=True), host=GPU)[0].device == "cuda"


def test_jobs_whose_gpu_fails_are_planned_as_if_there_were_none(gpu):
    sweep = copies(WIDE, 2)
    assert shapes(grouping.make_chunks(*sweep, host=GPU)) == [("cuda", 2, "compiled", 2)]
    gpu.failure = "too old"
    made = grouping.make_chunks(*sweep, host=GPU)
    assert shapes(made) == shapes(grouping.make_chunks(*sweep, host=CPU))
    assert {chunk.gpu_failure for chunk in made} == {"the GPU failed its check: too old"}


@pytest.mark.parametrize(
    ("was", "failure", "width"), [(None, "", 4), (None, "too old", 1), ("cpu", "", 1)]
)
def test_a_search_packs_for_the_device_that_it_gets(was, failure, width, gpu, monkeypatch):
    monkeypatch.setattr(Host, "local", lambda: GPU)
    gpu.failure, (jobs, specs) = failure, copies(WIDE, 4)
    packer = Packer(Request([], None, 4, 1, 4, 0, "random", True), structures=1)
    saved = saved_in(jobs, was, 1) if was else {}
    made = packer.pack(
        list(zip(jobs, specs, strict=True)), Pending([j.folder for j in jobs], saved)
    )
    assert {(c.device, c.width) for c in made} == {("cuda" if width > 1 else "cpu", width)}


@pytest.mark.parametrize(
    ("typed", "was", "host", "failure", "expected"),
    [
        ("auto", "cuda", GPU, "", [("cuda", 20)]),
        ("auto", "cuda", GPU, "too old", [("cpu", 5)] * 4),
        ("auto", "cuda", CPU, "", [("cpu", 5)] * 4),
        ("cpu", "cuda", GPU, "", [("cpu", 5)] * 4),
        ("auto", None, GPU, "", [("cpu", 20)]),
    ],
)
def test_resumed_jobs_keep_their_places_unless_they_lose_their_device(
    typed, was, host, failure, expected, gpu
):
    gpu.failure, (jobs, specs) = failure, copies(f"algo=ppo device={typed}", 20)
    saved = saved_in(jobs, was, 20)
    made = grouping.regroup(grouping.make_chunks(jobs, specs, host=host), saved, saved, host)
    assert [(chunk.device, chunk.width) for chunk in made] == expected


def test_a_clusters_gpu_is_checked_on_the_node(gpu):
    gpu.failure, (jobs, specs) = "too old", copies("algo=ppo device=cuda", 2)
    made = grouping.make_chunks(jobs, specs, host=replace(GPU, is_remote=True))
    with pytest.raises(Refusal, match="too old"):
        grouping.regroup(made, [job.folder for job in jobs], {}, GPU)


def test_a_slurm_plan_counts_the_tasks_cores():
    def planned(cores):
        (chunk,) = chunks(WIDE, host=replace(GPU, cores=cores, is_remote=True))
        return chunk.device, chunk.threads

    assert (planned(1), planned(8)) == (("cuda", 1), ("cpu", 8))


def test_little_memory_means_narrower_chunks_and_fewer_workers():
    # Each job stores 5e6 transitions of 42 bytes, or 200 MiB.
    sweep = copies("algo=dqn env=cartpole algo.buffer_size=5000000 total_steps=5e6", 8)
    roomy = grouping.make_chunks(*sweep, host=CPU)
    tight = grouping.make_chunks(*sweep, host=replace(CPU, memory_bytes=800 * 2**20))
    assert (roomy[0].width, tight[0].width) == (4, 2)
    fitting = [workers_that_fit(tight, mebibytes * 2**20) for mebibytes in (800, 1300, 9000)]
    assert fitting == [1, 2, 4]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_jobs_on_a_users_env_train_apart(device):
    jobs, specs = copies(f"algo=ppo device={device}", 6, is_stock=False)
    made = grouping.make_chunks(jobs, specs, host=GPU)
    assert [chunk.width for chunk in made] == [1] * 6
    saved = saved_in(jobs, device, 8)
    places = [(chunk.width, chunk.slots) for chunk in grouping.regroup(made, saved, saved, GPU)]
    assert places == [(8, (slot,)) for slot in range(6)]


def test_jobs_that_train_apart_share_one_compile(monkeypatch):
    monkeypatch.setattr(grouping, "find_compiler", lambda: "c++")
    sweeps = (copies("algo=ppo total_steps=5000", count, is_stock=False) for count in (1, 100))
    assert [grouping.make_chunks(*s, host=CPU)[0].engine for s in sweeps] == ["eager", "compiled"]
