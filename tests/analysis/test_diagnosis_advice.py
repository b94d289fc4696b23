"""Every suggested override is accepted, and reaches the user when a job ends."""

import json
from dataclasses import replace

import pytest
from support import plan

from rlrun import api
from rlrun.algos.reinforce import Reinforce
from rlrun.analysis.diagnosis.advice import Advice
from rlrun.config.presets import preset_steps
from rlrun.records.summary import Summary
from rlrun.registry import TRAINERS

KINDS = (
    *(Advice.slower, Advice.faster, Advice.faster_critic, Advice.smaller_steps),
    *(Advice.more_exploration, Advice.steadier_targets, Advice.longer),
    Advice.less_exploration,
)
RUNS = [
    *(f"algo={algo}" for algo in TRAINERS),
    "algo=ppo network=shared optimizer.lr=1000",
    "algo=a2c optimizer.lr=0 optimizer.critic_lr=9",
    "algo=dqn experiment=collapse algo.double=false",  # the recipe brings a critic_lr_scale
    "algo=sac algo.tune_temperature=false algo.gamma=1",
    "experiment=gaussian_pendulum",
    "experiment=corridor",
]


@pytest.mark.parametrize("line", RUNS)
def test_every_override_is_accepted_and_changes_the_run(line):
    before = plan(*line.split())
    advice = Advice(before.resolved.config, Summary("finished", 0), ())
    for override in {kind(advice) for kind in KINDS}:
        assert plan(*line.split(), *override.split()).settings != before.settings


def usual_rates(*line):
    return Advice(plan(*line).resolved.config, Summary("finished", 0), ()).usual_rates()


@pytest.mark.parametrize("algo", TRAINERS)
def test_no_general_presets_rate_is_called_unusual(algo):
    assert usual_rates(f"algo={algo}", "preset=general") is None


@pytest.mark.parametrize("lr", [1e-5, 5e-3])
def test_an_unusual_rate_with_traces_is_set_back_to_the_presets(lr):
    preset = plan("algo=stream_ac").settings.optimizer.lr
    assert usual_rates("algo=stream_ac", f"optimizer.lr={lr}") == f"optimizer.lr={preset:g}"


@pytest.mark.parametrize(
    "line",
    ["algo=a2c", "algo=ppo env=pendulum", "algo=dqn env.id=FrozenLake-v1", "algo=stream_ac"],
)
def test_a_presets_steps_are_found_from_the_finished_config(line):
    settings = plan(*line.split()).settings
    assert preset_steps(settings.algo.name, settings.env.id) == settings.total_steps
    assert preset_steps("my_algo", settings.env.id) is None


class Subclass(Reinforce):
    pass


def test_a_subclass_is_advised_as_its_parent_is(tmp_path):
    def traits(folder, *more):
        line = ("algo=reinforce", "total_steps=50", "engine=eager", "eval.episodes=1", *more)
        summary = api.train(*line, f"hydra.run.dir={tmp_path / folder}").summary
        config = plan(*line).resolved.config
        return Advice(config | {"algo": config["algo"] | {"name": folder}}, summary, ()).traits

    subclass = traits("mine", f"algo._target_={__name__}.Subclass")
    assert subclass == traits("reinforce") == ("reinforce", True, False)


def test_a_wild_rate_ends_with_a_warning_whose_advice_can_be_appended(rlrun, tmp_path):
    line = ("optimizer.lr=1000", "total_steps=8000", "engine=eager", "eval.episodes=1")
    done = rlrun(*line, "hydra.run.dir=wild")
    assert done.returncode == 0
    first = json.loads((tmp_path / "wild" / "summary.json").read_text())["diagnoses"][0]
    assert (first["name"], first["override"]) == ("collapsed policy", "optimizer.lr=0.001")
    assert all(text in " ".join(done.stdout.split()) for text in first.values())
    mended = api.train(*line, first["override"], f"hydra.run.dir={tmp_path / 'mended'}")
    assert api.read_curves(mended)["lr/actor"].values.max() < 0.0011
    assert "collapsed policy" not in [found.name for found in mended.summary.diagnoses]


def test_jobs_are_diagnosed_in_workers_and_after_resume(tmp_path):
    stuck, wild = api.train_sweep(
        *("optimizer=sgd", "optimizer.lr=0,1e30", "optimizer.max_grad_norm=null"),
        *("total_steps=3000", "engine=eager", "eval.episodes=1", f"hydra.sweep.dir={tmp_path}/s"),
    ).runs
    assert stuck.summary.diagnoses == []  # too short to tell
    assert wild.summary.status == "diverged"
    assert wild.summary.diagnoses[0].name == "exploding gradients"
    assert Summary.read(wild.folder) == wild.summary

    replace(wild.summary, diagnoses=[]).write(wild.folder)  # as if killed just before
    api.resume(tmp_path / "s", total_steps=6000)
    assert Summary.read(wild.folder) == wild.summary
    (flat,) = Summary.read(stuck.folder).diagnoses
    assert (flat.name, flat.override) == ("no learning", "optimizer.lr=0.01 total_steps=150000")
