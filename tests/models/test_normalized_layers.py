"""Batch renormalisation, weight normalisation and the layers of a streaming learner."""

import pytest
import torch
from algo_support import advance_to, close, column, learner_of, pieces, seeded
from hypothesis import given
from hypothesis import strategies as st
from support import plan, quick, started
from torch.nn.functional import batch_norm, layer_norm, leaky_relu

from rlrun.models.blocks import EPS, BatchRenorm, Context, Linear


def renormalize(x, statistics, training):
    return BatchRenorm(x.shape[-1], affine=False)([], x, Context(None, training, statistics))


def test_running_statistics_follow_a_batch_and_normalise_it():
    statistics = column(0, 1)
    output = renormalize(column(1, 7), statistics, training=True)  # mean 4, variance 9
    close(statistics, [0.4, 1.8])
    close(output, [0.6 / 1.8**0.5, 6.6 / 1.8**0.5])
    close(renormalize(column(1, 7), statistics, training=False), output)
    close(statistics, [0.4, 1.8])


@seeded
@given(st.integers(0, 999), st.integers(3, 9), st.integers(1, 4))
def test_the_gradient_is_batch_normalisations_times_the_ratio_of_deviations(seed, samples, units):
    generator = torch.Generator().manual_seed(seed)
    x, pull = torch.randn(2, 3, samples, units, generator=generator, dtype=torch.float64)
    statistics = 0.5 + torch.rand(3, 2, units, generator=generator, dtype=torch.float64)
    x.requires_grad_()
    (ours,) = torch.autograd.grad(renormalize(x, statistics, training=True), x, pull)
    plain = torch.stack([batch_norm(member, None, None, training=True) for member in x])
    (theirs,) = torch.autograd.grad(plain, x, pull)
    ratio = (x.var(1, correction=0, keepdim=True) + EPS) / (statistics[:, 1:] + EPS)
    close(ours, theirs * ratio.sqrt())


@pytest.fixture(scope="module")
def trained():
    line = (*quick("crossq"), "network.hidden=[5,4]", "optimizer.lr=0.1")
    with started(*(plan(*line, f"seed={seed}") for seed in (0, 1))) as routine:
        advance_to(routine, 48)
    return routine.learner.trainer


def test_every_hidden_unit_of_crossq_keeps_weights_of_length_one(trained):
    for network in (trained.actor.network, trained.critic.network):
        for name, units in (("hidden0", 5), ("hidden1", 4)):
            for member, twin in ((0, 0), (1, network.layout.copies - 1)):
                weight = pieces(network, name, member, twin)[0]
                close(weight.view(-1, units).norm(dim=0), torch.ones(units))


def test_each_member_and_twin_has_statistics_of_its_own(trained):
    rows = trained.critic.network.statistics.norm1.flatten(0, 1).flatten(1)
    assert len(rows.unique(dim=0)) == 4


def test_the_target_critics_statistics_follow_as_its_weights_do():
    trainer = learner_of(plan(*quick("crossq"), "network.hidden=[1]")).trainer
    trainer.critic.network.statistics.norm0.fill_(5)
    trainer.target_critic.follow(trainer.critic, torch.tensor([[0.25]]))
    close(trainer.target_critic.network.statistics.norm0, [1.25, 2, 1.25, 2])


@pytest.mark.parametrize(("inputs", "kept"), [(1, 1), (3, 1), (17, 1), (20, 2), (128, 12)])
def test_a_sparse_unit_keeps_a_tenth_of_its_weights_and_at_least_one(inputs, kept):
    layer = Linear(inputs, 50, "sparse", gain=1, bf16=False)
    weight, bias = layer.draw(torch.Generator().manual_seed(0))
    assert (weight != 0).sum(0).tolist() == [kept] * 50
    assert weight.abs().max() <= inputs**-0.5
    assert not bias.any()
    assert (weight != 0).any(1).sum() > 0.8 * inputs  # units keep different inputs


def test_a_layer_norm_without_gain_before_a_leaky_relu():
    line = ("network.norm=layer", "network.affine=false", "network.activation=leaky_relu")
    learner = learner_of(plan(*quick("a2c"), "network.hidden=[6]", *line))
    network = learner.trainer.critic.network
    (weight, bias), (head, head_bias) = pieces(network, "hidden0"), pieces(network, "value")
    obs = torch.randn(1, 5, learner.obs_size, generator=torch.Generator().manual_seed(0))
    hidden = leaky_relu(layer_norm(obs @ weight.view(-1, 6) + bias, (6,)), 0.01)
    close(learner.trainer.critic(obs), hidden @ head + head_bias)
    assert network.weights.numel() == 6 * learner.obs_size + 6 + 6 + 1
