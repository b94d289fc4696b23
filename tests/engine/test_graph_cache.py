import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import chunk_of, plan, quick
from torch import nn

from rlrun.engine import builders, cache, keys, rewrites
from rlrun.engine.builders import BuildRequest, CannotCompile, build_missing, cached
from rlrun.engine.compiled import Compiled
from rlrun.engine.compiler import find_compiler
from rlrun.engine.keys import traced_key
from rlrun.engine.tape import record
from rlrun.errors import Refusal
from rlrun.launch.grouping import make_chunks
from rlrun.settings import Job
from rlrun.training.assembly import build_routine
from rlrun.training.engines import refuse_missing_compiler, runner_for, single_routine
from rlrun.training.entries import take

needs_compiler = pytest.mark.skipif(not find_compiler(), reason="needs a C++ compiler")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RLRUN_CACHE_DIR", str(tmp_path / "cache"))


class Adding(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.x, self.step = nn.Buffer(torch.zeros(3)), step

    def forward(self):
        self.x.add_(self.step())


def key_of(entry):
    return traced_key(record(entry), entry)


def build(make, note=print, trial=None, retry=True):
    """The graph of the entry that `make` returns, which has to agree with `trial`'s."""
    tape = record(entry := make())
    inputs = [entry.get_buffer(name) for name in tape.inputs]
    key, order = (
        traced_key(tape, entry),
        BuildRequest(tape, inputs, lambda: iter([(trial or make)()])),
    )
    build_missing({key: order}, note, lambda: False, retry)
    return cached(key)


def run_once(make):
    """What one compiled call adds, and whether it had to be built."""
    entry, notes = make(), []
    Compiled({"e": entry}, {"e": entry}, [{"e": build(make, notes.append)}]).calls["e"]()
    return entry.x[0].item(), bool(notes)


@needs_compiler
def test_a_graph_is_built_once_and_again_when_damaged(own_cache, monkeypatch):
    adds_one = partial(Adding, lambda: 1)
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(run_once, [adds_one] * 2)) == [(1, False), (1, True)]
    assert not list(cache.folder().glob("building-*"))
    with monkeypatch.context() as patch:  # a read-only cache, on a machine without a compiler
        patch.setattr(os, "utime", Mock(side_effect=PermissionError))
        patch.setattr(cache, "lock", Mock(side_effect=PermissionError))
        assert run_once(adds_one) == (1, False)
        patch.setenv("CXX", "no-such-compiler")
        assert run_once(adds_one) == (1, False)

    library = build(adds_one).library
    content = library.read_bytes()
    library.unlink()  # it is loaded, so it must not be changed in place
    library.write_bytes(content[:-100] + bytes(100))
    assert run_once(adds_one) == (1, True)


@needs_compiler
def test_a_program_that_disagrees_is_not_cached_and_not_built_again(own_cache):
    adds_one, notes = partial(Adding, lambda: 1), []
    with pytest.raises(CannotCompile, match="disagrees with the eager engine"):
        build(adds_one, trial=partial(Adding, lambda: 1.01))
    assert cache.usage()[0] == 0
    with pytest.raises(CannotCompile, match="rlrun cache --clear"):
        build(adds_one, notes.append, retry=False)
    assert notes == []


class Mixed(nn.Module):
    """Kernels, a literal, a gather, and each kind of library call: a large product, one in
    bfloat16 and a convolution."""

    def __init__(self, members):
        super().__init__()
        draw = partial(torch.randn, members, generator=torch.Generator().manual_seed(members))
        self.x, self.weight = nn.Buffer(draw(20, 160)), nn.Buffer(draw(160, 160) / 16)
        self.rows = nn.Buffer(torch.arange(20).flip(0).repeat(members, 1))
        self.filters = nn.Buffer(torch.linspace(-1, 1, 9).view(1, 1, 3, 3))  # no member axis

    def forward(self):
        y = take(self.rows, {"x": self.x})["x"].bmm(self.weight).tanh() + torch.tensor(
            [0.5, 0.25] * 80
        )
        y = y + y.bfloat16().bmm(self.weight.mT.bfloat16()).float() / 1000
        self.x.copy_(nn.functional.conv2d(y.unsqueeze(1), self.filters, padding=1).squeeze(1))


@needs_compiler
def test_a_program_repeats_every_kind_of_step_on_each_living_members_rows():
    single, actual, expected = Mixed(1), Mixed(3), Mixed(3)
    graphs = [{"e": build(partial(Mixed, 1))}] * 3
    runner = Compiled({"e": actual}, {"e": single}, graphs)
    runner.retire(1)
    for _ in range(2):
        runner.calls["e"]()
        expected()
    torch.testing.assert_close(actual.x[::2], expected.x[::2], atol=1e-3, rtol=0)
    assert actual.x[1].equal(Mixed(3).x[1])

    actual.rows[0, 0] = 20
    with pytest.raises(RuntimeError, match="out of bounds"):
        runner.calls["e"]()


@pytest.mark.parametrize(
    "form",
    [float, np.float32, torch.tensor, lambda x: torch.from_numpy(np.full(3, x))],
    ids=["number", "numpy", "literal", "array"],
)
@pytest.mark.parametrize("kept", [False, True])
def test_any_value_that_an_entry_uses_is_part_of_the_key(form, kept):
    def key(x):
        value = form(x)
        return key_of(Adding(lambda: value if kept else form(x)))

    assert key(1.0) == key(1.0) != key(1.0001)


def test_the_key_covers_the_compiler_and_rlruns_source_at_any_depth(tmp_path, monkeypatch):
    (file := tmp_path / "a" / "b" / "moved.py").parent.mkdir(parents=True)
    (compiler := tmp_path / "compiler").touch(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setattr(keys, "PACKAGE", tmp_path)
    monkeypatch.setattr(keys, "source_digest", keys.source_digest.__wrapped__)
    found = set()
    for changed in (file, compiler, file):
        changed.write_text("#" * (len(found) + 1))
        found.add(keys.source_key("e", Adding(None), ""))
    assert len(found) == 3


def test_clang_is_found_where_it_is_the_only_compiler(tmp_path, monkeypatch):
    (tmp_path / "clang++").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    assert find_compiler() == str(tmp_path / "clang++")


def test_the_least_recently_used_graphs_make_room(own_cache, tmp_path):
    library = tmp_path / "library"
    library.write_bytes(bytes(10_000))
    cache.folder().mkdir(parents=True)
    for age, key in enumerate("abc"):
        cache.publish(key, cache.Graph(library, b"", []), tmp_path)
        os.utime(cache.folder() / key, (1000 - age, 1000 - age))
    assert cache.lookup("c")
    cache.trim(limit_bytes=25_000)
    assert [key for key in "abc" if cache.lookup(key)] == ["a", "c"]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.tuples(*[st.integers(1, 41)] * 3), st.booleans(), st.booleans())
@example((1003, 24, 96), True, False)  # large enough to be transposed first, and cut in halves
def test_rewritten_products_equal_torchs(sizes, flip_a, flip_b):
    rows, inner, columns = sizes
    generator = torch.Generator().manual_seed(0)

    def matrix(height, width, flip):
        shape = (2, width, height) if flip else (2, height, width)
        x = torch.randn(shape, generator=generator)
        return x.mT if flip else x

    a, b, bias = matrix(rows, inner, flip_a), matrix(inner, columns, flip_b), matrix(1, columns, 0)
    torch.testing.assert_close(bias + rewrites.bmm(a, b), rewrites.baddbmm(bias, a, b))


def test_rewritten_tanh_equals_torchs_also_far_out():
    x = torch.cat([torch.linspace(-20, 20, 4001), torch.tensor([-1e30, 1e30, torch.nan])])
    torch.testing.assert_close(rewrites.tanh(x), x.tanh(), atol=0, rtol=1e-6, equal_nan=True)
    assert rewrites.tanh(x[:-1]).abs().max() < 1  # so its slope, 1 - tanh^2, keeps its sign


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_working_compiler_only_auto_goes_on(own_cache, monkeypatch, compiler):
    def engine(typed):
        job = plan(*quick("a2c"), f"engine={typed}")
        chunk = replace(chunk_of([job]), engine="compiled")
        return runner_for(chunk, single_routine(job.settings, job.spec), notes.append, bool).engine

    notes = []
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setattr(builders, "available_cores", lambda: 1)
    with pytest.raises(Refusal, match=r"engine=compiled cannot compile.*CXX.*engine=eager"):
        engine("compiled")
    notes.clear()
    assert engine("auto") == "eager"
    assert ["Running on the eager engine" in note for note in notes] == [True]  # and no new build


def test_a_missing_compiler_is_known_before_training(own_cache, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    job = plan(*quick("a2c"), "engine=compiled")
    with pytest.raises(Refusal, match="CXX=no-such-compiler was not found"):
        refuse_missing_compiler(job.settings, job.spec)


@needs_compiler
def test_auto_compiles_only_what_repays_it(monkeypatch):
    def engine(steps):
        job = plan(*quick("a2c"), "engine=auto", f"total_steps={steps}")
        return make_chunks([Job(job.settings, {}, None)], [job.spec])[0].engine

    assert (engine(1e3), engine(1e7)) == ("eager", "compiled")
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert engine(1e7) == "eager"


@pytest.mark.parametrize(("steps", "lines"), [(1e3, 0), (1e7, 1)])
def test_auto_says_where_a_compiler_would_have_paid(monkeypatch, steps, lines):
    monkeypatch.setenv("CXX", "no-such-compiler")
    job = plan(*quick("a2c"), "engine=auto", f"total_steps={steps}")
    (chunk,) = make_chunks([Job(job.settings, {}, None)], [job.spec])
    notes = []
    runner = runner_for(chunk, build_routine([job.settings], job.spec), notes.append, lambda: False)
    assert runner.engine == "eager"
    assert ["C++ compiler" in note for note in notes] == [True] * lines


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_stopping_a_run_stops_its_compiler(tmp_path, number):
    compiler = tmp_path / "compiler"
    compiler.write_text(f"#!/bin/sh\ntouch '{tmp_path}/compiling'\nsleep 600\n")
    compiler.chmod(0o755)
    env = os.environ | {"CXX": str(compiler), "RLRUN_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "rlrun", *quick("a2c"), "engine=compiled"]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.DEVNULL) as process:
        while not (tmp_path / "compiling").exists() and process.poll() is None:
            time.sleep(0.05)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.wait(120) == (130 if number == signal.SIGINT else -number)

    def running(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 120
    while any(map(running, children)) or list(tmp_path.glob("*/building-*")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
