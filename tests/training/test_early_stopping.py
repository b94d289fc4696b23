"""`algo.target_kl`, and the limits of the `Minibatches` feed that carry it out."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from algo_support import real, watch
from interruptions import StopsAt, folders_for
from kills import results
from support import chunk_of, plan, quick, scalars, started

from rlrun.algos.ppo import PPO
from rlrun.algos.trainer import Weight
from rlrun.config.files import CONF
from rlrun.engine import program
from rlrun.engine.compiler import find_compiler
from rlrun.errors import Refusal
from rlrun.training import loop

# 14 samples make a minibatch of 8 and a padded one of 6, so a rollout has up to 12 updates.
LINE = [*quick("ppo"), "algo.rollout_steps=7", "algo.epochs=6", "optimizer.lr=0.02"]
UPDATES, LIMIT = 12, "algo.target_kl=0.005"
STOPS_AT_ONCE, NEVER_STOPS = "optimizer.lr=1", "optimizer.lr=1e-6"

COMPILED = pytest.param(
    "compiled",
    marks=[pytest.mark.slow, pytest.mark.skipif(not find_compiler(), reason="needs a compiler")],
)


def bits(routine, member=0, prefix=""):
    return {k: v.tobytes() for k, v in routine.state(member).items() if k.startswith(prefix)}


def updates_of(routine, member=0):
    return routine.metrics.total(member, "loss/actor")[0]


@pytest.mark.parametrize("seed", range(6))
def test_the_first_update_above_the_limit_is_the_last(seed):
    limit = 10 ** np.random.default_rng(seed).uniform(-4, -2.5)
    with started(plan(*LINE, f"seed={seed}", f"algo.target_kl={limit}")) as stopped:
        calls = watch(stopped.learner.trainer, "update")
        stopped.advance()
    kls = [real(batch, metrics["policy/approx_kl"]) for batch, metrics in calls]
    assert max(kl.mean() for kl in kls[:-1]) <= limit < kls[-1].mean()
    assert len(calls) < UPDATES

    with started(plan(*LINE, f"seed={seed}")) as cut_by_hand:
        del cut_by_hand.sampler.minibatches[len(calls) :]
        cut_by_hand.advance()
    assert bits(cut_by_hand).items() < bits(stopped).items()
    point = stopped.metrics.take(0)
    assert point["update/epochs"] == len(calls) / 2
    assert point["policy/approx_kl"] == pytest.approx(np.concatenate(kls).mean())


def test_a_limit_that_is_never_reached_only_adds_its_tag():
    states = []
    for limit in ("null", 1e9):
        with started(plan(*LINE, f"algo.target_kl={limit}")) as routine:
            for _ in range(3):
                routine.advance()
        states.append(bits(routine))
    assert routine.metrics.total(0, "update/epochs") == (3, 3 * 6)
    del states[1]["pool.update/epochs"]
    assert states[0] == states[1]


@pytest.mark.parametrize("engine", ["eager", COMPILED])
def test_a_member_stops_by_itself_whatever_its_neighbour_does(engine):
    line, states, updates = [*LINE, LIMIT, f"engine={engine}"], [], []
    for neighbour in (STOPS_AT_ONCE, NEVER_STOPS):
        with started(plan(*line), plan(*line, "seed=1", neighbour)) as routine:
            routine.advance()
            updates.append((updates_of(routine), updates_of(routine, 1)))
            for _ in range(3):
                routine.advance()
        states.append(bits(routine))
    (own, fewest), (_, most) = updates
    assert (fewest, most) == (2, UPDATES) and fewest < own < most
    assert states[0] == states[1]


@pytest.mark.parametrize("engine", [COMPILED])
def test_a_stopped_members_program_does_not_run(engine, monkeypatch):
    load, ran = program.load, []

    def counting(*arguments):
        by_member = enumerate(load(*arguments))
        return [[*calls, lambda member=member: ran.append(member)] for member, calls in by_member]

    monkeypatch.setattr(program, "load", counting)
    line = [*LINE, LIMIT, f"engine={engine}"]
    with started(plan(*line, STOPS_AT_ONCE), plan(*line, NEVER_STOPS)) as routine:
        routine.advance()
    assert ran.count(1) - ran.count(0) == UPDATES - 2


def test_twins_on_a_device_and_a_resume_change_no_bit(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "POLL_SECONDS", 0)
    plans = [plan(*LINE, LIMIT), plan(*LINE, LIMIT, "seed=1", NEVER_STOPS)]
    for name, device, stops in (("plain", "cpu", []), ("twins", "cpu:0", [20, 50])):
        chunk = replace(chunk_of(plans, folders_for(tmp_path / name, plans)), device=device)
        for step in (*stops, np.inf):
            summaries = loop.train(chunk, StopsAt(step))
        for job, summary in zip(chunk.jobs, summaries, strict=True):
            assert summary.status == "finished"
            replace(summary, device=None).write(job.folder)
    assert results(tmp_path / "twins") == results(tmp_path / "plain")
    early, full = (scalars(job.folder)["update/epochs"][0][1] for job in chunk.jobs)
    assert early < full == 6


class Unchanged(PPO):
    pass


class StopsOnClipping(PPO):
    @dataclass(frozen=True)
    class Settings(PPO.Settings):
        max_clipped: Weight

    def feed(self):
        limits = {"policy/clip_fraction": self.settings.max_clipped}
        return replace(super().feed(), stop_above=limits)


class Misspelt(PPO):
    def feed(self):
        return replace(super().feed(), stop_above={"policy/kl": 0.1})


def users_plan(folder, trainer, *overrides, keys=""):
    """With a YAML file from before `target_kl`."""
    lines = (CONF / "algo/ppo.yaml").read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if not line.startswith(("name:", "target_kl:")))
    (folder / "algo").mkdir(exist_ok=True)
    (folder / "algo/mine.yaml").write_text(
        f"{text}name: mine\n_target_: {__name__}.{trainer.__name__}\n{keys}"
    )
    return plan(*LINE, "algo=mine", *overrides, config_dir=folder)


def test_a_subclass_whose_yaml_lacks_the_key_makes_every_update(tmp_path):
    with started(users_plan(tmp_path, Unchanged)) as routine:
        routine.advance()
    assert updates_of(routine) == UPDATES


def test_a_users_limit_can_differ_between_members(tmp_path):
    plans = [
        users_plan(tmp_path, StopsOnClipping, STOPS_AT_ONCE, line, keys="max_clipped: 0")
        for line in ("algo.max_clipped=0", "algo.max_clipped=1")
    ]
    with started(*plans) as routine:
        routine.advance()
    assert (updates_of(routine, 0), updates_of(routine, 1)) == (2, UPDATES)


def test_a_limit_on_a_metric_that_is_not_returned_is_refused(tmp_path):
    with pytest.raises(Refusal, match=r"limit on policy/kl, .* policy/approx_kl"):
        users_plan(tmp_path, Misspelt)


def test_the_command_sweeps_the_limit(rlrun, tmp_path):
    places = ("hydra.sweep.dir=sweep", "hydra.sweep.subdir=${hydra.job.num}", "workers=1")
    done = rlrun("-m", *LINE, "algo.target_kl=null,1e-9,1e9", *places)
    assert done.returncode == 0, done.stderr
    none, tight, loose = (scalars(tmp_path / "sweep" / str(job)) for job in range(3))
    assert "update/epochs" not in none
    assert {value for _, value in tight["update/epochs"]} == {1}
    assert {value for _, value in loose["update/epochs"]} == {6}
