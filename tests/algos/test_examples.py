"""The files in examples/ work from a user's own folder, alone and in sweeps."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from algo_support import advance_to
from support import plan, quick, scalars, started, trained

EXAMPLES = Path(__file__).parents[2] / "examples"
CATCH = ("env.id=catch:Catch-v0", "preset=null", "engine=eager", "eval.episodes=100")


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr("sys.dont_write_bytecode", True)


@pytest.fixture(params=[range(2), pytest.param(range(2, 10), marks=pytest.mark.slow)], ids=len)
def seeds(request):
    return request.param


def returns(folder, line, seeds):
    plans = [plan(*line, f"seed={seed}", config_dir=EXAMPLES / "my_conf") for seed in seeds]
    return [summary.eval_return_mean for summary in trained(folder, *plans)]


def test_the_cnn_learns_to_catch(importable, tmp_path, seeds):
    """On this 5 x 5 board, a paddle that ignores the ball gets -0.6."""
    line = ["algo=ppo", *CATCH, "env.kwargs.size=5", "env.num_envs=16", "total_steps=6000"]
    line += ["network=cnn", "network.kwargs.channels=[8]", "network.hidden=[64]"]
    line += ["algo.rollout_steps=8", "algo.epochs=4", "algo.batch_size=128", "optimizer.lr=4e-3"]
    assert min(returns(tmp_path, [*line, "algo.entropy_weight=0.03"], seeds)) >= 0.6


def test_the_trainer_and_the_network_find_the_corridors_exit(importable, tmp_path, seeds):
    line = ["algo=expected_sarsa", "env=corridor", "env.num_envs=4", "total_steps=1600"]
    line += ["algo.gamma=0.9", "algo.rollout_steps=2"]
    line += ["network._target_=residual.Residual", "network.kwargs.width=8", "network.hidden=[]"]
    line += ["optimizer.lr=0.01", "optimizer.schedule=linear", "engine=eager"]
    assert set(returns(tmp_path, line, seeds)) == {-4}


@pytest.mark.parametrize(
    ("flags", "jobs"), [([], 1), (["-m", "algo.temperature=0.1,1", "seed=0,1", "workers=2"], 4)]
)
def test_all_three_run_through_the_command(rlrun, tmp_path, flags, jobs):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    trainer = ("--config-dir", "my_conf", "algo=expected_sarsa", "total_steps=200")
    network = ("network._target_=residual.Residual", "network.kwargs.width=8")
    result = rlrun(*trainer, *CATCH, *network, *flags)
    assert result.returncode == 0, result.stderr
    files = list((tmp_path / "outputs").rglob("summary.json"))
    assert [json.loads(file.read_text())["status"] for file in files] == ["finished"] * jobs
    assert len({scalars(file.parent)["td_delta/mean"][-1] for file in files}) == jobs


@pytest.mark.parametrize("algo", ["ddpg", "td3", "sac", "crossq"])
def test_a_module_is_a_critic_that_sees_the_action(importable, algo):
    """rlrun does not join the action to this module's features, and there are no hidden layers."""
    line = [*quick(algo), "network._target_=gated.Gated", "network.hidden=[]"]
    with started(*(plan(*line, f"seed={seed}") for seed in (0, 1))) as routine:
        trainer = routine.learner.trainer
        assert trainer.critic.network.trunk == ["encoder"]
        obs, action = torch.ones(2, 1, 3), torch.zeros(2, 1, 1, requires_grad=True)
        assert torch.autograd.grad(trainer.critic(obs, action).sum(), action)[0].all()
        before = trainer.actor.network.weights.clone()
        advance_to(routine, 32)
    assert (trainer.actor.network.weights != before).any(1).all()
