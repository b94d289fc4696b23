"""Policies against torch.distributions, and their actions in the env's units."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from algo_support import close, column, learner_of, linear_trainer, set_layer
from gymnasium import spaces
from support import plan, quick
from torch import distributions

from rlrun.models.actions import describe_actions
from rlrun.models.distributions import Categorical, Gaussian


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_categorical():
    logits = 3 * normal(2, 5, 3, 4)
    ours = Categorical(logits.log_softmax(-1))
    theirs = distributions.Independent(distributions.Categorical(logits=logits), 1)
    action = torch.arange(30.0).view(2, 5, 3) % 4
    close(ours.log_prob(action), theirs.log_prob(action))
    close(ours.entropy(), theirs.entropy())
    close(ours.mode(), theirs.mode)


def test_categorical_samples_come_at_their_probabilities():
    chances = torch.tensor([0.1, 0.6, 0.3])
    noise = torch.empty(1, 40_000, 1, 3).exponential_(generator=torch.Generator().manual_seed(0))
    samples = Categorical(chances.log()).sample(noise)
    close(samples.long().flatten().bincount() / 40_000, chances, 0.01)


@pytest.mark.parametrize("samples_with_own_std", [1, 5])
def test_gaussian(samples_with_own_std):
    mean, log_std, noise = normal(3, 2, 5, 3)
    std = log_std[:, :samples_with_own_std].exp()
    ours, theirs = (
        Gaussian(mean, std),
        distributions.Independent(distributions.Normal(mean, std), 1),
    )
    action = ours.sample(noise)
    close(theirs.base_dist.cdf(action), distributions.Normal(0, 1).cdf(noise))
    close(ours.log_prob(action), theirs.log_prob(action))
    close(ours.entropy(), theirs.entropy())
    close(ours.mode(), theirs.mode)


def test_squashed_gaussian():
    mean, log_std, noise = normal(3, 2, 5, 3).double() / 2
    theirs = distributions.TransformedDistribution(
        distributions.Normal(mean, log_std.exp()), distributions.TanhTransform()
    )
    action, log_prob = Gaussian(mean, log_std.exp()).squashed_sample(noise)
    close(log_prob, theirs.log_prob(action).sum(-1))


def test_a_saturated_squash_has_a_finite_density_and_gradient():
    mean = column(-100, 100).requires_grad_()
    _, log_prob = Gaussian(mean, column(1, 1)).squashed_sample(column(0, 0))
    close(log_prob, [200 - math.log(4) - math.log(2 * math.pi) / 2] * 2)
    close(torch.autograd.grad(log_prob.sum(), mean)[0], [-2, 2])


def test_a_component_with_fewer_options_never_takes_the_spare_ones():
    learner = learner_of(plan(*quick("a2c", "MultiDiscreteAction"), "network.hidden=[]"))
    set_layer(learner.trainer.actor, "logits", [0] * 6, [0, 0, 0, 0, 0, 50])
    policy = learner.trainer.actor(column(0))
    close(policy.log_probs.exp(), [1 / 3, 1 / 3, 1 / 3, 1 / 2, 1 / 2, 0])
    close(policy.entropy(), math.log(6))


def test_a_variance_head_is_in_the_envs_units():
    line = (*quick("a2c", "OffCentre"), "network.hidden=[]", "algo.variance=state")
    trainer = learner_of(plan(*line)).trainer
    set_layer(trainer.actor, "spread", [0, 0], [0, 0])
    policy = trainer.actor(column(1))
    close(policy.std * torch.tensor([0.5, 7.5]), [math.log(2) ** 0.5 + 1e-5] * 2)
    close(trainer.policy_metrics(policy)["policy/std"], math.log(2) ** 0.5 + 1e-5)


def test_a_deviation_head_starts_at_initial_std_in_half_ranges():
    line = ("network.hidden=[]", "algo.variance=state_std", "algo.initial_std=0.4")
    trainer = learner_of(plan(*quick("a2c", "OffCentre"), *line)).trainer
    set_layer(trainer.actor, "spread", [0, math.log(3)], [0, 0])  # softplus: log 2 and log 4
    policy = trainer.actor(column(1))
    close(policy.std, [0.4 + 1e-5, 0.8 + 1e-5])
    close(trainer.policy_metrics(policy)["policy/std"], (0.4 * 0.5 + 0.8 * 7.5) / 2, 1e-4)


@pytest.mark.parametrize("variance", ["state", "state_std"])
def test_a_variance_that_underflows_has_a_finite_gradient(variance):
    trainer = linear_trainer("a2c", f"algo.variance={variance}", continuous=True)
    set_layer(trainer.actor, "spread", [0], [-200])
    entropy = trainer.actor(column(1)).entropy()
    assert trainer.actor_optimizer.gradient(entropy).isfinite().all()


def test_a_bounded_mean_squashes_only_the_components_that_have_bounds():
    job = plan(*quick("a2c", "OffCentre"), "network.hidden=[]", "algo.bounded_mean=true")
    box = spaces.Box(np.float32([0, -np.inf]), np.float32([4, np.inf]))
    learner = learner_of(replace(job, spec=replace(job.spec, action_space=box)))
    set_layer(learner.trainer.actor, "mean", [0, 0], [math.atanh(0.5), 7])
    close(learner(column(0)), [3, 7])


@pytest.mark.parametrize(
    ("space", "action", "expected"),
    [
        (spaces.Discrete(3, start=-1), [0], [-1]),
        (spaces.MultiDiscrete([3, 2], start=[-1, 5]), [2, 1], [1, 6]),
        (spaces.MultiBinary([2, 2]), [0, 1, 1, 0], [0, 1, 1, 0]),
        (spaces.Box(np.float32([0, -5]), np.float32([1, 10])), [-1, 1], [0, 10]),
        (spaces.Box(np.float32([0, -5]), np.float32([1, 10])), [9, 0], [1, 2.5]),
        (spaces.Box(3, np.inf, (2,)), [-9, 90], [3, 93]),
        (spaces.Box(2, 2, (1,)), [0.5], [2]),
    ],
)
def test_actions_reach_the_env_in_its_own_units(space, action, expected):
    close(describe_actions(space).to_env(torch.tensor(action)), expected)
