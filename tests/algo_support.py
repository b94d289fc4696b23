"""Batches written out by hand, and ways to set and watch a trainer."""

import copy
from dataclasses import fields, replace

import torch
from gymnasium.spaces import Box
from hypothesis import settings
from support import plan, quick, takes

from rlrun.algos.batch import Replayed, Rollout
from rlrun.algos.off_policy import OffPolicy
from rlrun.registry import TRAINERS
from rlrun.training.learner import Learner

CONTINUOUS = [algo for algo in TRAINERS if takes(algo, Box)]
REPLAYING = [algo for algo, trainer in TRAINERS.items() if issubclass(trainer, OffPolicy)]

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def row(*values):
    """[member, sample] for one member."""
    return torch.tensor([values], dtype=torch.float32)


def column(*values):
    """[member, sample, 1] for one member."""
    return row(*values).unsqueeze(-1)


def close(actual, expected, tolerance=1e-5):
    actual = torch.as_tensor(actual).detach().double().flatten()
    expected = torch.as_tensor(expected).detach().double().flatten()
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def rollout(*envs):
    """From each env's steps, (obs, action, reward, next_obs, end), where `end` is None,
    "terminated" or "truncated". A step that is None is padding, filled with misleading numbers."""
    steps = [step for env in envs for step in env]
    obs, action, reward, next_obs, ends = zip(
        *(step or (7, 1, 100, 7, None) for step in steps), strict=True
    )
    return Rollout(
        valid=row(*map(bool, steps)).bool() if None in steps else None,
        obs=column(*obs),
        action=column(*action),
        reward=row(*reward),
        next_obs=column(*next_obs),
        terminated=row(*(end == "terminated" for end in ends)).bool(),
        truncated=row(*(end == "truncated" for end in ends)).bool(),
        steps=len(envs[0]),
    )


def replayed(*steps):
    """One-step samples, written as for `rollout`."""
    batch = rollout(steps)
    return Replayed(
        *(None, batch.obs, batch.action, batch.reward, batch.next_obs, batch.terminated),
        rewards=batch.reward.unsqueeze(-1),
        span=torch.ones_like(batch.reward),
        last_obs=batch.next_obs,
        last_terminated=batch.terminated,
    )


def learner_of(*plans):
    return Learner([each.settings for each in plans], plans[0].spec)


def linear_trainer(algo, *overrides, continuous=None):
    """One observed number, no hidden layers, gamma 0.5, and plain SGD at the rate 0.1."""
    linear = ("network.hidden=[]", "algo.gamma=0.5", "optimizer=sgd", "optimizer.lr=0.1")
    return learner_of(plan(*quick(algo, "ThreeSteps", continuous), *linear, *overrides)).trainer


def pieces(network, layer, member=0, twin=0, of=None):
    """Views of one layer's numbers in the flat weights, or in a gradient like them."""
    flat = (network.weights if of is None else of).detach()[member]
    return flat.chunk(network.layout.copies)[twin].split(network.sizes)[network.spans[layer]]


def set_layer(role, layer, *values, twin=0):
    """Weights, by input and then by output, and biases."""
    for piece, value in zip(pieces(role.network, layer, twin=twin), values, strict=True):
        piece.copy_(torch.tensor(value))


def watch(trainer, method):
    """A list that gains (batch, result) whenever the method is called."""
    calls, original = [], getattr(trainer, method)

    def watched(batch, *rest):
        tensors = {field.name: getattr(batch, field.name) for field in fields(batch)}
        kept = replace(batch, **copy.deepcopy(tensors))
        calls.append((kept, original(batch, *rest)))
        return calls[-1][1]

    setattr(trainer, method, watched)
    return calls


def watch_transitions(trainer):
    """Watch the method through which this trainer is given the envs' steps."""
    return watch(trainer, "prepare" if hasattr(trainer, "prepare") else "update")


def real(batch, x):
    """The samples of `x` that are not padding, without the member axis."""
    return x.detach().flatten(0, 1) if batch.valid is None else x.detach()[batch.valid]


def advance_to(routine, steps):
    while routine.member_steps.max() < steps:
        routine.advance()
        routine.take_episodes()


def state(learner, member=0):
    """All that one member has learnt."""
    return {name: tensor[member].clone() for name, tensor in learner.state_dict().items()}


def assert_identical(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0)
