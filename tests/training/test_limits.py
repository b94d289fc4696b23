"""Limits on cores and memory, read from made-up copies of /proc and /sys/fs/cgroup."""

import os
import sys

import psutil
import pytest
from support import plan, quick

from rlrun.config.overrides import parse
from rlrun.errors import Refusal
from rlrun.launch.slurm.request import memory_of, on_resume
from rlrun.system import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has these limits")

GIB = 2**30
V2 = "cgroup2 cgroup2 rw"
V1 = "cgroup cgroup rw,cpu,cpuacct,memory"
# A full buffer of 3e7 transitions of 42 bytes takes 1.17 GiB.
LARGE = (*quick("dqn"), "algo.buffer_size=30000000")


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16))

    def make(kind, root, own, files):
        controllers = "" if kind == V2 else "cpu,cpuacct,memory"
        (tmp_path / "cgroup").write_text(f"9:pids:/other\n0:{controllers}:{own}\n")
        mount = rf"{tmp_path}/the\040mount"
        (tmp_path / "mountinfo").write_text(f"36 27 0:32 {root} {mount} rw shared:9 - {kind}\n")
        for name, content in files.items():
            (file := tmp_path / "the mount" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{content}\n")

    return make


@pytest.mark.parametrize(
    ("kind", "root", "files", "cores"),
    [
        (V2, "/", {"a/b/cpu.max": "max 100000"}, 16),
        (V2, "/", {"a/b/cpu.max": "250000 100000"}, 3),
        (V2, "/", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "20000 100000"}, 1),
        (V2, "/a", {"b/cpu.max": "400000 100000", "c/cpu.max": "100000 100000"}, 4),
        (V1, "/", {"a/b/cpu.cfs_quota_us": -1, "a/b/cpu.cfs_period_us": 100000}, 16),
        (V1, "/", {"a/cpu.cfs_quota_us": 100000, "a/cpu.cfs_period_us": 50000}, 2),
        (V1, "/a/b", {"cpu.cfs_quota_us": 500000, "cpu.cfs_period_us": 100000}, 5),
    ],
)
def test_the_tightest_quota_decides_the_cores(cgroups, kind, root, files, cores):
    cgroups(kind, root, "/a/b", files)
    assert limits.available_cores() == cores


@pytest.mark.parametrize(
    ("kind", "files", "expected"),
    [
        (V2, {"a/b/memory.max": "max"}, None),
        (V2, {"a/b/memory.max": 2 * GIB, "a/memory.max": GIB}, GIB),
        (V2, {"a/b/memory.max": 2 * GIB, "a/b/memory.high": GIB}, GIB),
        (V1, {"a/b/memory.limit_in_bytes": 2**63 - 4096}, None),
        (V1, {"a/b/memory.limit_in_bytes": 2**63 - 4096, "memory.limit_in_bytes": GIB}, GIB),
    ],
)
def test_the_tightest_limit_decides_the_memory(cgroups, kind, files, expected):
    cgroups(kind, "/", "/a/b", files)
    assert limits.memory_bytes() == (expected or psutil.virtual_memory().total)


def test_a_cgroup_counts_what_a_run_fills_and_does_not_bind_a_slurm_task(cgroups, tmp_path):
    def on_slurm(gigabytes):
        typed = ("hydra/launcher=slurm", f"hydra.launcher.memory_gb={gigabytes}")
        return memory_of(on_resume(tmp_path, list(map(parse, typed))))

    cgroups(V2, "/", "/", {"memory.max": GIB})
    plan(*LARGE)
    with on_slurm(2):
        plan(*LARGE, "total_steps=1e8")
    with on_slurm(1), pytest.raises(Refusal, match=r"about 1\.2 GiB, and hydra\.launcher\.memory"):
        plan(*LARGE, "total_steps=1e8")
    with pytest.raises(Refusal, match=r"^algo\.buffer_size=30000000 .* cgroup"):
        plan(*LARGE, "total_steps=1e8")


def test_a3cs_workers_all_count(cgroups):
    cgroups(V2, "/", "/", {"memory.max": GIB})
    plan(*quick("a3c"), "algo.workers=4")
    with pytest.raises(Refusal, match=r"^algo\.workers=16 does not fit"):
        plan(*quick("a3c"), "algo.workers=16")


def test_ulimit_counts_what_a_run_reserves():
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + GIB, before[1]))
    try:
        with pytest.raises(Refusal, match="ulimit leaves it"):
            plan(*LARGE)
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)
