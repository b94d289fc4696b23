"""What a search's overrides mean, which are refused, and the experiment that it writes."""

import shlex

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from rlrun.cli import tune
from rlrun.config.composer import Composer
from rlrun.config.overrides import parse
from rlrun.errors import Refusal
from rlrun.launch.planning import plan_jobs
from rlrun.tune.axes import read_axis
from rlrun.tune.experiment import write_experiment
from rlrun.tune.space import Space

LR = "'optimizer.lr=tag(log,interval(1e-4,1e-2))'"


@pytest.fixture(scope="module")
def composer():
    return Composer()


@pytest.mark.parametrize(
    ("line", "distribution"),
    [
        ("x=interval(0,2)", FloatDistribution(0, 2)),
        ("x=tag(log,interval(1e-5,1e-2))", FloatDistribution(1e-5, 1e-2, log=True)),
        ("x=int(interval(1,8))", IntDistribution(1, 8)),
        ("x=tag(log,int(interval(1,8)))", IntDistribution(1, 8, log=True)),
        ("x=int(tag(log,interval(1,8)))", IntDistribution(1, 8, log=True)),
        ("x=range(8,33,8)", IntDistribution(8, 32, step=8)),
        ("x=range(5,0,-2)", IntDistribution(1, 5, step=2)),
        ("x=range(0.1,0.45,0.1)", FloatDistribution(0.1, 0.4, step=0.1)),
        ("x=[32],[64,64],[32]", CategoricalDistribution(["[32]", "[64,64]"])),
        ("x=null,0.5", CategoricalDistribution(["null", "0.5"])),
        ("optimizer=glob(adam*)", CategoricalDistribution(["adam", "adamax", "adamw"])),
    ],
)
def test_hydras_grammar_gives_the_distribution(composer, line, distribution):
    assert read_axis(parse(line), composer).distribution == distribution


def test_rounded_samples_stay_inside_their_interval_and_close_to_the_sample(composer):
    random = np.random.default_rng(0)
    for _ in range(100):
        low = float(random.choice([-1, 1]) * 10 ** random.uniform(-8, 4))
        high = float(low + abs(low) * 10 ** random.uniform(-5, 3))
        axis = read_axis(parse(f"x=interval({low},{high})"), composer)
        for sample in (low, float(random.uniform(low, high)), high):
            written = parse(axis.line(sample)).value()
            assert low <= written <= high
            assert abs(written - sample) < 0.02 * (high - low)


def test_a_fractional_range_is_sampled_on_its_steps(composer):
    axis = read_axis(parse("x=range(0.1,0.45,0.1)"), composer)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    lines = {axis.line(study.ask({"x": axis.distribution}).params["x"]) for _ in range(40)}
    assert lines == {"x=0.1", "x=0.2", "x=0.3", "x=0.4"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to search"),
        ("optimizer.lr=0.1", "nothing to search"),
        ("'algo.epochs=range(1,2)'", "has one value"),
        ("'algo.gamma=interval(0.9,1.5)'", "at most 1"),
        ("'optimizer.lr=interval(-1,1)'", "at least 0"),
        ("'optimizer.lr=interval(1,0.1)'", "the lower one first"),
        ("'optimizer.lr=interval(0,inf)'", "finite bounds"),
        ("'optimizer.lr=tag(log,interval(0,1))'", "above 0"),
        ("'optimizer.lr=tag(loq,interval(1,2))'", "the only tag is log"),
        ("'optimizer.lr=tag(log,choice(1,2))'", "the only tag is log"),
        ("'algo.rollout_steps=interval(1,9)'", "int(interval("),
        ("'algo.rollout_steps=range(1,1000000)'", "limit of 10,000"),
        ("algo.gamma=0,99", "decimal comma"),
        ("'optimizer.lrr=interval(0,1)'", "Did you mean optimizer.lr?"),
        ("'algo.clip_range=interval(0.1,0.3)'", "a2c does not use algo.clip_range"),
        (f"{LR} algo.clip_range=0.1", "a2c does not use algo.clip_range"),
        ("network=shared 'optimizer.critic_lr=interval(0,1)'", "no effect here"),
        ("optimizer.critic_lr=1 'optimizer.critic_lr_scale=interval(1,2)'", "give the same run"),
        ("'seed=range(5)'", "--seeds K"),
        ("total_steps=100,200", "one budget"),
        ("engine=eager,compiled", "cannot be searched"),
        ("env=cartpole,acrobot", "cannot be compared"),
        ("algo=a2c,td3", "cannot be compared"),
        ("env=pendulum 'env.kwargs.g=interval(5,15)'", "cannot be compared"),
        ("env=pendulum env.randomize.g=[1,2],[8,9]", "cannot be compared"),
        ("env=cartpole algo=a2c,td3", "needs continuous actions"),
        ("algo=a2c,dqn network=mlp,shared", "dqn cannot use a shared network"),
        ("optimizer=adam,adan", "no such optimizer"),
        (f"{LR} hydra/launcher=basic", "does not take hydra/launcher"),
        (f"{LR} trials=4", "Write --trials 4"),
        (f"{LR} --trials 0", "trials=0 is not allowed"),
        (f"{LR} --seeds many", "seeds=many is not allowed"),
        (f"{LR} --trials 5000", "limit of 10,000"),
        (f"{LR} seed=4294967295", "Give a lower one"),
        (f"{LR} --config-dir nowhere", "no such folder"),
        ("--resume .", "not a search's folder"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_anything_is_written(
    tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Refusal) as caught:
        tune.main(shlex.split(arguments))
    assert message in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_a_key_that_only_some_choices_use_is_left_out_of_the_others():
    space = Space(["algo=a2c,ppo", "algo.clip_range=interval(0.1,0.3)"], None)
    (a2c,) = space.plan(["algo=a2c", "algo.clip_range=0.15"], range(1))
    (ppo,) = space.plan(["algo=ppo", "algo.clip_range=0.15"], range(1))
    assert "algo.clip_range" not in a2c.resolved.values
    assert ppo.resolved.values["algo.clip_range"] == 0.15


OWN_FILES = {
    "network/wide": "hidden: [12, 12]\nactivation: relu\n",
    "env/heavy": "id: Pendulum-v1\nkwargs: {g: 12.0, render_mode: null}\n",
    "experiment/mine": "defaults: [override /algo: ppo]\noptimizer: {critic_lr_scale: 7}\n",
}


@pytest.mark.parametrize(
    ("searched", "winner"),
    [
        (f"{LR} workers=1", "optimizer.lr=0.00123"),
        (f"{LR} optimizer.critic_lr=0.003", "optimizer.lr=1e-05"),
        ("experiment=td0_cartpole optimizer=adam,rmsprop", "optimizer=rmsprop"),
        ("env=pendulum algo=a2c,sac network.hidden=[4],[5,6]", "algo=sac network.hidden=[5,6]"),
        (f"env.id=probe_envs:Bandit-v0 env.kwargs.continuous=true {LR}", "optimizer.lr=0.001"),
        (f"experiment=mine env=heavy ~env.kwargs.g network=wide {LR}", "optimizer.lr=0.002"),
    ],
)
def test_the_printed_command_has_the_winners_settings(tmp_path, searched, winner):
    own = tmp_path / "my conf"
    for name, text in OWN_FILES.items():
        (own / name).parent.mkdir(parents=True)
        (own / f"{name}.yaml").write_text(text)
    space = Space(shlex.split(searched), str(own))
    (best,) = space.plan(winner.split(), range(1))
    command = write_experiment(space, best.resolved, tmp_path, "best", "A test.")

    _, flag, folder, *lines = shlex.split(command)
    assert flag == "--config-dir"
    typed = [parse(line) for line in [*lines, f"workers={best.settings.workers or 'null'}"]]
    (again,) = plan_jobs(Composer(typed, folder).resolver, [typed])
    assert again.settings == best.settings
