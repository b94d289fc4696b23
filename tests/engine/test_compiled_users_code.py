"""The compiled engine computes what users' code says in this process, wherever it read that."""

import os

import numpy as np
import pytest
from support import plan, quick, started

from rlrun.algos.a2c import A2C
from rlrun.engine.compiler import find_compiler
from rlrun.models import blocks
from rlrun.training import engines


class Reading(A2C):
    """Reports a number from outside its source, times a constant of each member's own."""

    horizon = None

    def __init__(self, settings, parts):
        super().__init__(settings, parts)
        self.factor = float(os.environ["FACTOR"])

    def update(self, batch):
        if self.horizon is None:
            self.horizon = 1 / (1 - self.settings.gamma)
        return super().update(batch) | {"own/product": self.factor * self.horizon}


LINE = [*quick("a2c"), f"+algo._target_={__name__}.Reading", "engine=compiled"]


@pytest.mark.slow
@pytest.mark.skipif(not find_compiler(), reason="needs a C++ compiler")
def test_each_run_and_each_member_computes_with_its_own_values(monkeypatch):
    for factor, gammas, expected in [(3, (0.5, 0.75), [6, 12]), (5, (0.5,), [10])]:
        monkeypatch.setenv("FACTOR", str(factor))
        with started(*(plan(*LINE, f"algo.gamma={gamma}") for gamma in gammas)) as routine:
            assert routine.runner.engine == "compiled"
            report = routine.updates["update"].report.zero_()
            routine.advance()
            np.testing.assert_array_equal(report[:, -1], expected)


def test_only_rlruns_own_code_in_the_plain_command_is_keyed_without_tracing(monkeypatch):
    def is_traced(job):
        single = engines.single_routine(job.settings, job.spec)
        return not engines.source_keys(job.settings, job.spec, single)

    monkeypatch.setenv("FACTOR", "1")
    built_in = plan(*quick("a2c"))
    assert is_traced(built_in)  # this process has run a script, which may have changed anything
    monkeypatch.setattr(engines, "is_plain_command", lambda: True)
    assert not is_traced(built_in)
    assert is_traced(plan(*LINE))
    monkeypatch.setitem(blocks.ACTIVATIONS, "tanh", lambda x: x.sin())
    assert is_traced(built_in)
