"""The experiments of docs/lessons.md, and the theorem that actor-critic methods rest on."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch
from support import plan, started

from rlrun.config.files import CONF
from rlrun.envs.corridor import CELLS, EXIT, exact_values
from rlrun.records.summary import Summary

EXPERIMENTS = sorted(file.stem for file in (CONF / "experiment").glob("*.yaml"))
RUNNABLE = [name for name in EXPERIMENTS if find_spec("Box2D") or "lander" not in name]
GAMMA = 0.9
# Lopsided and different in each cell, so that no mistake can cancel by symmetry.
CHANCE_OF_RIGHT = np.array([0.8, 0.3, 0.6, 0.7, 0.5])


def test_td0_cartpole_prints_lesson_as_figures(rlrun):
    result = rlrun("experiment=td0_cartpole")
    assert result.returncode == 0, result.stderr
    assert {
        "finished episodes 22",
        "their returns 12 30 11 15 11 11 12 14 25 34 24 20 23 23 37 47 50 13 21 18 20 19",
        "mean of the last five 18.2",
        "first five deltas 0.9959 0.9868 0.9994 0.9935 0.9867",
        "mean actor gradient norm 1.9610",
        "engine eager",
    } <= {" ".join(line.split()) for line in result.stdout.splitlines()}


def test_every_experiment_runs_by_name(rlrun, tmp_path):
    result = rlrun(
        *("-m", f"experiment={','.join(RUNNABLE)}", "total_steps=100", "eval.episodes=1"),
        *("engine=eager", "workers=1", "hydra.sweep.dir=sweep"),
    )
    assert result.returncode == 0, result.stderr
    summaries = [Summary.read(run) for run in (tmp_path / "sweep").iterdir() if run.is_dir()]
    assert [summary.status for summary in summaries] == ["finished"] * len(RUNNABLE)


@pytest.mark.parametrize("name", RUNNABLE)
def test_neither_a_preset_nor_the_step_budget_changes_a_recipe(name):
    job = plan(f"experiment={name}")
    assert job.resolved.stack.choices.get("preset") is None
    if job.settings.max_episodes:
        assert job.settings.total_steps >= job.settings.max_episodes * job.spec.max_episode_steps


def corridor(*overrides):
    return plan("experiment=corridor", f"algo.gamma={GAMMA}", "engine=eager", *overrides)


def tables(routine):
    """Views of the logits and of the values, each [member, cell]."""
    trainer = routine.learner.trainer
    return [role.network.weights.detach().numpy() for role in (trainer.actor, trainer.critic)]


def test_the_corridors_policy_turns_right_and_its_values_tend_to_the_closed_form():
    distance = EXIT - np.arange(CELLS)
    closed_form = -(1 - GAMMA**distance) / (1 - GAMMA)
    errors = []
    with started(*(corridor(f"seed={seed}") for seed in range(16))) as routine:
        logits, values = tables(routine)
        for steps in (500, 1500):
            for _ in range(steps):
                routine.advance()
                routine.take_episodes()
            errors.append(np.abs(values.mean(0) - closed_form).max())
    assert (logits[:, :EXIT] > np.log(0.9 / 0.1)).all()
    # The policy still steps back a few times in a hundred, and its values allow for that.
    assert errors[1] < 0.15
    assert errors[1] < errors[0] / 2


def td_errors(values):
    """The cell, the action and delta of each step, while the tables stand still. The short time
    limit cuts many episodes, which must not count as reaching the exit."""
    frozen = corridor("optimizer.lr=0", "env.num_envs=256", "env.max_episode_steps=7")
    steps = []
    with started(frozen) as routine:
        logits, critic = tables(routine)
        logits[:], critic[:] = np.log(CHANCE_OF_RIGHT / (1 - CHANCE_OF_RIGHT)), values
        update = routine.updates["update"]
        for _ in range(100):
            routine.advance()
            routine.take_episodes()
            batch = update.rollout()
            delta = routine.learner.trainer.update(batch)["td_delta"].detach()
            steps.append(torch.stack([batch.obs.argmax(-1), batch.action[..., 0], delta]))
    cell, action, delta = torch.cat(steps, -1)[:, 0].numpy()
    return cell.astype(int), action.astype(int), delta


def test_with_an_exact_critic_the_td_error_is_the_advantage():
    """The corridor is deterministic, so each delta equals its expectation given (s, a)."""
    value, q = exact_values(CHANCE_OF_RIGHT, GAMMA)
    cell, action, delta = td_errors(value)
    assert set(zip(cell, action, strict=True)) == set(np.ndindex(EXIT, 2))
    np.testing.assert_allclose(delta, q[cell, action] - value[cell], atol=1e-5)


@pytest.mark.parametrize(("chance", "exact"), [(CHANCE_OF_RIGHT, True), (0.5, False)])
def test_the_mean_td_error_in_each_cell_is_zero_only_with_the_policys_own_values(chance, exact):
    cell, _, delta = td_errors(exact_values(chance, GAMMA)[0])
    for errors in (delta[cell == each] for each in range(EXIT)):
        standard_error = errors.std() / np.sqrt(len(errors))
        assert (abs(errors.mean()) < 4 * standard_error) == exact
