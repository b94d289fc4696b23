import copy
import importlib
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import plan, quick
from torch import nn

from rlrun.engine import cache, rewrites
from rlrun.engine.builders import build_missing
from rlrun.engine.compiled import Compiled
from rlrun.engine.compiler import find_compiler
from rlrun.engine.keys import graph_key
from rlrun.engine.tracing import trace
from rlrun.records.summary import Summary
from rlrun.settings import Job
from rlrun.sweep.grouping import make_chunks
from rlrun.training.assembly import build_routine
from rlrun.training.engines import runner_for
from rlrun.training.entries import take

needs_compiler = pytest.mark.skipif(not find_compiler(), reason="needs a C++ compiler")

ENTRY = """
import torch
from {name}_helper import step

class Entry(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.x = torch.nn.Buffer(torch.zeros(3))

    def forward(self):
        self.x.add_(step())
"""


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RLRUN_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def users_entry(tmp_path, monkeypatch, request):
    """A user's class that adds the given number, which a second module of theirs holds."""
    name = re.sub(r"\W", "_", request.node.name)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(step):
        (tmp_path / f"{name}.py").write_text(ENTRY.format(name=name))
        (tmp_path / f"{name}_helper.py").write_text(f"def step():\n    return {step}\n")
        for module in (name, f"{name}_helper"):
            sys.modules.pop(module, None)
        importlib.invalidate_caches()
        return importlib.import_module(name).Entry

    return write


def run_once(entry_class):
    """What one compiled call adds, and whether it had to be built."""
    entry, notes = entry_class(), []
    key = graph_key("e", entry, "", [entry_class])
    build_missing({key: entry}, notes.append, lambda: False)
    Compiled({"e": entry}, 1, {"e": entry}, {"e": key}).calls["e"]()
    return entry.x[0].item(), bool(notes)


@needs_compiler
def test_a_graph_is_built_once_and_again_when_damaged_or_edited(own_cache, users_entry):
    adds_one = users_entry(1)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run_once, [adds_one] * 2)) == [(1, True)] * 2
    assert run_once(adds_one) == (1, False)
    assert not list(cache.folder().glob("building-*"))

    library = cache.lookup(graph_key("e", adds_one(), "", [adds_one])).library
    content = library.read_bytes()
    library.unlink()  # it is loaded, so it must not be changed in place
    library.write_bytes(content[:-100] + bytes(100))
    assert run_once(adds_one) == (1, True)

    assert run_once(users_entry(20)) == (20, True)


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
        y = take(self.rows, self.x)[0].bmm(self.weight).tanh() + torch.tensor([0.5, 0.25] * 80)
        y = y + y.bfloat16().bmm(self.weight.mT.bfloat16()).float() / 1000
        self.x.copy_(nn.functional.conv2d(y.unsqueeze(1), self.filters, padding=1).squeeze(1))


@needs_compiler
def test_a_program_repeats_every_kind_of_step_on_each_living_members_rows():
    single, actual, expected = Mixed(1), Mixed(3), Mixed(3)
    key = graph_key("e", single, "", [])
    build_missing({key: single}, print, lambda: False)
    runner = Compiled({"e": actual}, 3, {"e": single}, {"e": key})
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
    "values",
    [
        (True, False),
        (None, 0),
        (np.float32(1), np.float32(2)),
        (np.zeros(2000), np.eye(1, 2000, 1000)[0]),
        (torch.zeros(2), torch.ones(2)),
        (SimpleNamespace(depth=1), SimpleNamespace(depth=2)),
    ],
)
def test_any_value_that_a_users_module_imports_is_part_of_the_key(users_entry, values):
    entry_class = users_entry(1)

    def key(value):
        sys.modules[entry_class.__module__].SETTING = value
        return graph_key("e", entry_class(), "", [entry_class])

    assert key(values[0]) == key(copy.deepcopy(values[0])) != key(values[1])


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


def test_a_tensor_outside_the_buffers_is_never_frozen_into_a_graph():
    class Hiding(nn.Module):
        def __init__(self):
            super().__init__()
            self.x, self.rates = nn.Buffer(torch.zeros(3)), [torch.ones(3)]

        def forward(self):
            self.x.add_(self.rates[0])

    with pytest.raises(TypeError, match="not a buffer"):
        trace(Hiding())


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.tuples(*[st.integers(1, 41)] * 3), st.booleans(), st.booleans())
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
def test_without_a_working_compiler_one_line_says_so(rlrun, tmp_path, compiler):
    env = {"CXX": compiler, "RLRUN_CACHE_DIR": str(tmp_path / "cache")}
    result = rlrun(*quick("a2c"), "engine=compiled", "hydra.run.dir=run", env=env)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Running on the eager engine") == 1
    assert Summary.read(tmp_path / "run").engine == "eager"


@needs_compiler
def test_auto_compiles_only_what_repays_it(monkeypatch):
    def engine(steps):
        job = plan(*quick("a2c"), "engine=auto", f"total_steps={steps}")
        return make_chunks([Job(job.settings, {}, None)], [job.task])[0].engine

    assert (engine(1e3), engine(1e7)) == ("eager", "compiled")
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert engine(1e7) == "eager"


@pytest.mark.parametrize(("steps", "lines"), [(1e3, 0), (1e7, 1)])
def test_auto_says_where_a_compiler_would_have_paid(monkeypatch, steps, lines):
    monkeypatch.setenv("CXX", "no-such-compiler")
    job = plan(*quick("a2c"), "engine=auto", f"total_steps={steps}")
    (chunk,) = make_chunks([Job(job.settings, {}, None)], [job.task])
    notes = []
    runner = runner_for(chunk, build_routine([job.settings], job.task), notes.append, lambda: False)
    assert runner.engine == "eager"
    assert ["C++ compiler" in note for note in notes] == [True] * lines


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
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
