"""A field takes one declaration and its producer, and then reaches all that holds transitions.

Two are added here: a mask, which the envs produce, and a state, which the policy carries along.
"""

import numpy as np
import pytest
import torch
from algo_support import advance_to, real, watch
from interruptions import train_until
from support import plan, quick, started

from rlrun.envs.interface import Envs
from rlrun.envs.numba_envs import NumbaEnvs
from rlrun.experience.fields import Field, transition_fields
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.training import learner, memory, synthetic
from rlrun.training.assembly import build_routine
from rlrun.training.entries import Act

ADDED = (
    Field("mask", (2, 2), np.bool_, is_input=True),
    Field("next_mask", (2, 2), np.bool_),
    Field("state", (1,), np.float32, producer="policy", is_input=True),
)


def mask_of(obs):
    """The signs of CartPole's four numbers."""
    return (obs > 0).reshape(*obs.shape[:-1], 2, 2)


@pytest.fixture(autouse=True)
def added_fields(monkeypatch):
    monkeypatch.setattr(learner, "transition_fields", lambda *of: transition_fields(*of) + ADDED)

    def extend(owner, name, afterwards):
        method = getattr(owner, name)

        def extended(self, *arguments):
            result = method(self, *arguments)
            afterwards(self)
            return result

        monkeypatch.setattr(owner, name, extended)

    def allocate_masks(envs):
        envs.mask, envs.next_mask = mask_of(envs.obs), mask_of(envs.next_obs)

    def produce_masks(envs):
        envs.mask[...], envs.next_mask[...] = mask_of(envs.obs), mask_of(envs.next_obs)

    extend(Envs, "__init__", allocate_masks)
    for name in ("reset", "step", "restore"):
        extend(NumbaEnvs, name, produce_masks)
    extend(Act, "forward", lambda act: act.next_state.copy_(act.state + 1))  # counts the steps


def batches(algo, *overrides, steps=48):
    """Those that `update` gets, in a chunk of two."""
    with started(*(plan(*quick(algo), *overrides, f"seed={seed}") for seed in (0, 1))) as routine:
        calls = watch(routine.learner.trainer, "update")
        advance_to(routine, steps)
    assert calls
    return [batch for batch, _ in calls]


@pytest.mark.parametrize("algo", ["a2c", "reinforce"])
def test_they_arrive_in_rollouts(algo):
    for batch in batches(algo):
        for name, obs in (("mask", batch.obs), ("next_mask", batch.next_obs)):
            assert real(batch, batch.extras[name]).equal(real(batch, mask_of(obs)))


def test_a_state_is_stored_as_it_was_before_its_step():
    first, second = batches("a2c", steps=16)
    assert first.extras["state"][..., 0].tolist() == [[0, 1, 2, 3] * 2] * 2
    assert second.extras["state"][..., 0].tolist() == [[4, 5, 6, 7] * 2] * 2


def test_they_are_shuffled_with_their_samples_into_minibatches():
    epoch = batches("ppo", "algo.batch_size=3", "algo.epochs=1", steps=8)
    assert all(batch.extras["mask"].equal(mask_of(batch.obs)) for batch in epoch)
    states = torch.cat([real(batch, batch.extras["state"]) for batch in epoch])
    assert sorted(states.flatten().tolist()) == sorted([0, 1, 2, 3] * 4)


@pytest.mark.parametrize("n_steps", [1, 3])
def test_they_arrive_in_replay_also_from_the_last_of_n_steps(n_steps):
    for batch in batches("dqn", f"algo.n_steps={n_steps}", "algo.buffer_size=20"):
        assert batch.extras.keys() == {"mask", "next_mask", "last_mask", "state"}
        for prefix in ("", "next_", "last_"):
            assert batch.extras[f"{prefix}mask"].equal(mask_of(getattr(batch, f"{prefix}obs")))


def test_they_are_saved_and_resumed(tmp_path):
    plans = [plan(*quick("dqn"))]
    train_until(tmp_path, plans, step=40)
    (summary,), _ = train_until(tmp_path, plans)
    assert (summary.status, summary.steps, summary.inexact) == ("finished", 96, [])
    saved = Checkpoint.open(tmp_path / "0" / LATEST).arrays()
    assert saved["replay.state"][..., 0].tolist() == [[*range(48)]] * 2
    assert saved["collector.state"].tolist() == [[48]] * 2
    for name in ("replay.{}", "replay.next_{}", "collector.{}"):
        assert np.array_equal(saved[name.format("mask")], mask_of(saved[name.format("obs")]))


def test_they_are_made_up_for_trials_and_count_as_memory():
    job = plan(*quick("dqn"), "total_steps=1000")
    routine = build_routine([job.settings], job.spec)
    synthetic.fill(routine, member=0, seed=0)
    assert all(routine.buffer[field.name].any() for field in ADDED)
    assert routine.act.state.all()
    needed = memory.experience_bytes(job.settings, job.spec, routine.feed, routine.learner.fields)
    usual, added = 2 * 16 + 4 + 4 + 2, 4 + 4 + 4
    assert needed["algo.buffer_size=1000"] == routine.buffer.nbytes == 1000 * (usual + added)
