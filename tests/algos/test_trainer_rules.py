"""Users' code that breaks a rule is refused with the rule and the line, and lawful code is not."""

import inspect
import random
import re
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import users_trainers
from support import plan, quick, trained

from rlrun.algos import a2c
from rlrun.errors import Refusal
from rlrun.models import blocks
from rlrun.registry import TRAINERS
from rlrun.training import check as checking
from rlrun.training.learner import Learner
from rlrun.training.rules.probe import check_rules
from rlrun.usercode.blame import BrokenRule

CLASSES = {
    name: cls
    for name, cls in vars(users_trainers).items()
    if inspect.isclass(cls) and cls.__module__ == users_trainers.__name__
}
SOURCE = inspect.getsource(users_trainers)
MARKED = {  # the rule and the line, by class
    re.findall(r"^class (\w+)", SOURCE[: mark.start()], re.M)[-1]: (
        int(mark[1]),
        SOURCE.count("\n", 0, mark.start()) + 1,
    )
    for mark in re.finditer(r"# rule (\d)$", SOURCE, re.M)
}


@cache
def built_in(algo):
    return plan(*quick(algo))


def using(name):
    """The settings and the task of a run with this class, not yet checked."""
    cls, target = CLASSES[name], f"users_trainers.{name}"
    job = built_in(next((key for key, base in TRAINERS.items() if issubclass(cls, base)), "a2c"))
    part = "network" if name.endswith("Network") else "algo"
    changed = {part: replace(getattr(job.settings, part), target=target)}
    return replace(job.settings, **changed), job.spec


@pytest.mark.parametrize("name", MARKED)
def test_a_broken_rule_is_refused_with_its_number_and_line(name):
    with pytest.raises(BrokenRule) as refused:
        checking.check(*using(name))
    rule, line = MARKED[name]
    assert str(refused.value).startswith(
        f"{users_trainers.__file__}, line {line} breaks rule {rule}"
    )


@pytest.mark.parametrize("name", [name for name in CLASSES if name.startswith("Lawful")])
def test_lawful_code_passes(name):
    checking.check(*using(name))


VARIANTS = [
    "ppo env=pendulum network.shared=true algo.rollout_steps=7 env.normalize_obs=true",
    "dqn network.dueling=true algo.n_steps=3 optimizer=rmsprop",
    "ddpg algo.noise=ou precision=bf16 network.hidden=[32,32]",
    "ddpg algo.noise=parameter network._target_=users_trainers.Plain",
    "sac network._target_=test_network_gradients.Custom",
]


@pytest.mark.parametrize("line", [*TRAINERS, *VARIANTS])
def test_every_built_in_trainer_keeps_the_rules_but_is_spared_the_check(line, monkeypatch):
    algo, *changes = line.split()
    checked = []
    monkeypatch.setattr(checking, "check_rules", lambda *_: checked.append(True))
    job = plan(*quick(algo), *changes)
    assert bool(checked) == ("_target_" in line)
    check_rules(job.settings, job.spec)


@pytest.mark.parametrize("place", ["module", "class", "table"])
def test_a_patch_of_rlruns_own_code_is_held_to_the_rules(place, monkeypatch):
    job, update = built_in("a2c"), a2c.A2C.update
    if place == "module":
        monkeypatch.setattr(a2c, "gae", lambda batch, delta, *_: delta - delta.mean())
    elif place == "class":
        monkeypatch.setattr(a2c.A2C, "update", lambda s, b: update(s, b) | {"x": b.reward.sum()})
    else:
        monkeypatch.setitem(
            blocks.ACTIVATIONS, job.settings.network.activation, lambda x: x / x.max()
        )
    with pytest.raises(BrokenRule, match=rf"{re.escape(__file__)}, line \d+ breaks rule 1"):
        checking.check(job.settings, job.spec)


def test_what_constructors_draw_from_global_generators_depends_on_the_seed_alone():
    settings, spec = using("LawfulRandomNetwork")
    settings = replace(settings, algo=using("LawfulState")[0].algo)

    def built(*seeds):
        for draw in (random.random, np.random.rand, lambda: torch.rand(1)):
            draw()
        trainer = Learner([replace(settings, seed=seed) for seed in seeds], spec).trainer
        return trainer.offset, trainer.actor.network.weights[-1, :4].tolist()  # the gain

    assert built(1) == built(1) == built(5, 1)
    assert set(built(1)[1]).isdisjoint(built(2)[1])


@pytest.mark.parametrize("name", [name for name in CLASSES if name.startswith("Exits")])
def test_sys_exit_is_refused(name):
    with pytest.raises(Refusal, match=r"sys.exit.*users_trainers.py, line \d+"):
        checking.check(*using(name))


def test_sys_exit_on_import_is_refused(tmp_path, monkeypatch):
    (tmp_path / "leaving.py").write_text("raise SystemExit\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(Refusal, match=r"sys.exit.*leaving.py, line 1"):
        plan("+algo._target_=leaving.Trainer")


def test_sys_exit_during_training_fails_the_job(tmp_path, monkeypatch):
    job = plan(*quick("a2c"), "+algo._target_=users_trainers.Shaping")

    def shape(self, reward):
        return sys.exit(0) if self.clock.steps > 20 else reward

    monkeypatch.setattr(users_trainers.Shaping, "shape", shape)
    (summary,) = trained(tmp_path, job)
    assert summary.status == "failed"
    assert "sys.exit(0)" in summary.error


def test_the_command_refuses_before_it_makes_a_folder(rlrun, tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    result = rlrun(*quick("a2c"), "+algo._target_=mine.Counter", "engine=compiled")
    assert result.returncode == 2
    assert f"mine.py, line {MARKED['Counter'][1]} breaks rule 2" in result.stderr
    assert not (tmp_path / "outputs").exists()
