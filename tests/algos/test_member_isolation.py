"""Members of a chunk share their tensors, and nothing else. One seed gives one result."""

import os
import subprocess
import sys

import pytest
import torch
from algo_support import advance_to, assert_identical, state
from support import FUSED, plan, quick, started

NORMALIZED = "env.normalize_obs=true env.normalize_reward=true"
LINES = [
    *((algo, NORMALIZED) for algo in FUSED),
    ("mc_actor_critic", "env.max_episode_steps=40"),  # members wait for one another
    ("a2c", "network=shared env=pendulum algo.standardize=true algo.variance=state"),
    ("a2c", "optimizer=rmsprop network._target_=test_network_gradients.Custom"),
    ("ppo", "algo.batch_size=5 optimizer=adamw"),
    ("dqn", "network=dueling algo.n_steps=3 optimizer=sgd"),
    ("ddpg", "algo.noise=parameter algo.perturb_every_updates=2"),
    ("td3", "algo.noise=ou algo.n_steps=2"),
]
each_line = pytest.mark.parametrize(("algo", "line"), LINES)


def member(algo, line, seed):
    """Each seed comes with other values of every setting that members may differ in."""
    base = (*quick(algo), "optimizer.schedule=linear", *line.split())
    scalars = plan(*base).settings.algo.scalars
    own = [f"algo.{key}={value * (1 - seed / 20)}" for key, value in scalars.items()]
    unused = ("algo.initial_std", "algo.ou_theta")
    own = [override for override in own if not override.startswith(unused)]
    own += [f"optimizer.lr={0.002 * (seed + 1)}", f"optimizer.max_grad_norm={(seed + 1) / 10}"]
    return plan(*base, *own, f"env.reward_scale={seed + 1}", f"seed={seed}")


def after_rounds(plans, slot, spoil=None):
    with started(*plans) as routine:
        if spoil is not None:
            for optimizer in routine.learner.trainer.optimizers():
                optimizer.weights.detach()[spoil] = torch.nan
        before = state(routine.learner, slot)
        for _ in range(6):
            routine.advance()
            routine.take_episodes()
    after = state(routine.learner, slot)
    assert not torch.equal(*(x["trainer.critic.network.weights"] for x in (before, after)))
    return after | {"metrics": torch.from_numpy(routine.metrics.sums[slot, :, :3])}


@each_line
def test_a_member_is_bit_identical_whatever_its_neighbours(algo, line):
    plans = [member(algo, line, seed) for seed in range(5)]
    assert_identical(
        after_rounds([plans[1], plans[0], plans[2]], slot=1),
        after_rounds([plans[3], plans[0], plans[4]], slot=1, spoil=0),
    )


@each_line
def test_a_fused_member_matches_its_solo_run(algo, line):
    plans = [member(algo, line, seed) for seed in range(3)]
    fused, solo = after_rounds(plans, slot=2), after_rounds(plans[2:], slot=0)
    torch.testing.assert_close(fused, solo, rtol=1e-3, atol=1e-4)


def results(seed):
    """By algorithm: all that was learnt, and the actions that were last stored."""
    found = {}
    for algo in FUSED:
        with started(plan(*quick(algo), f"seed={seed}")) as routine:
            advance_to(routine, 40)
        found[algo] = state(routine.learner) | {
            "actions": torch.from_numpy(routine.buffer["action"])
        }
    return found


def test_seed_zero_gives_the_same_bits_in_another_process(tmp_path):
    """Replay still holds its warm-up actions."""
    code = f"import torch, {__name__} as tests; torch.save(tests.results(0), 'results.pt')"
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, check=True)
    torch.rand(1)  # the global generator plays no part
    here, other_seed = results(0), results(1)
    assert_identical(torch.load(tmp_path / "results.pt"), here)
    for algo in FUSED:
        assert not torch.equal(here[algo]["actions"], other_seed[algo]["actions"])


@pytest.mark.parametrize("backend", ["auto", "gymnasium"])
@pytest.mark.parametrize("algo", FUSED)
def test_adjacent_seeds_share_no_env_stream(algo, backend):
    line = (*quick(algo), "env.num_envs=4", f"env.backend={backend}")
    with started(*(plan(*line, f"seed={seed}") for seed in range(3))) as routine:
        assert len(routine.act.obs.flatten(0, 1).unique(dim=0)) == 12
