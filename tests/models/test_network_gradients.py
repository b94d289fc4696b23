"""Flat, batched networks against ordinary modules that hold the same weights."""

import copy
from dataclasses import replace

import pytest
import torch
from algo_support import close, learner_of, pieces, rollout
from support import plan, quick
from torch import nn

from rlrun.models.blocks import LayerNorm, Linear
from rlrun.models.cnn import Cnn
from rlrun.models.encoder import Encoder
from rlrun.registry import TRAINERS

MEMBERS, SAMPLES = 3, 5


class Custom(nn.Module):
    """A layer that is used twice, a normalisation, a lone number, and numbers that stay fixed."""

    def __init__(self, obs_shape):
        super().__init__()
        self.frozen = nn.Linear(obs_shape[0], 6).requires_grad_(False)
        self.twice, self.norm = nn.Linear(6, 6), nn.LayerNorm(6)
        self.gain = nn.Parameter(torch.tensor(1.5))
        self.offset = nn.Buffer(torch.arange(6.0))

    def forward(self, obs):
        return self.gain * self.norm(self.twice(self.twice(self.frozen(obs)).sin())) + self.offset


class Weightless(nn.Module):
    def __init__(self, obs_shape):
        super().__init__()

    def forward(self, obs):
        return torch.cat([obs, obs.square()], 1)


class LazyAndInPlace(nn.Module):
    def __init__(self, obs_shape):
        super().__init__()
        self.linear = nn.LazyLinear(5)

    def forward(self, obs):
        obs /= 2
        return self.linear(obs)


class Gated(nn.Module):
    """Sees the action and changes it in place. Its slope is 0 where the action is."""

    def __init__(self, obs_shape, action_size):
        super().__init__()
        self.embed = nn.Linear(obs_shape[0], 6)
        if action_size:
            self.gate = nn.Linear(action_size, 6, bias=False)

    def forward(self, obs, action=None):
        return self.embed(obs) * (1 if action is None else self.gate(action.mul_(2)).cos())


class Ignoring(Weightless):
    def forward(self, obs, action=None):
        return super().forward(obs)


class Plain(nn.Module):
    """One member's network, or one twin of it, made of ordinary modules."""

    def __init__(self, network, member, twin):
        super().__init__()
        self.layout, self.layers = network.layout, nn.ModuleDict()
        for name, layer in network.blocks.items():
            values = pieces(network, name, member, twin)
            if isinstance(layer, Encoder):
                module = copy.deepcopy(layer.module)
            elif isinstance(layer, Linear):
                module = nn.Linear(layer.inputs, layer.outputs)
                values = [values[0].view(layer.inputs, -1).T, values[1]]
            elif isinstance(layer, LayerNorm):
                width = layer.size
                module = nn.GroupNorm(2, width) if layer.groups == 2 else nn.LayerNorm(width)
            else:
                continue
            self.layers[name] = module
            for weight, value in zip(self.trained(name), values, strict=True):
                weight.data = value.reshape(weight.shape).clone()

    def trained(self, name):
        return [weight for weight in self.layers[name].parameters() if weight.requires_grad]

    def trunk(self, x, action=None):
        if isinstance(getattr(self.layers, "encoder", None), Gated):
            x, action = self.layers["encoder"](x, None if action is None else action.clone()), None
        elif "encoder" in self.layers:
            x = self.layers["encoder"](x.view(-1, *self.layout.obs_shape).clone()).flatten(1)
        x = x if action is None else torch.cat([x, action], 1)
        activation = {"tanh": nn.Tanh(), "relu": nn.ReLU()}[self.layout.settings.activation]
        for depth in range(2):
            x = self.layers[f"hidden{depth}"](x)
            if self.layout.settings.norm == "layer":
                x = self.layers[f"norm{depth}"](x)
            x = activation(x)
        return x

    def forward(self, head, x, action=None):
        return self.layers[head](self.trunk(x, action))

    def flat_gradient(self):
        flat = []
        for name in self.layers:
            for weight in self.trained(name):
                grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
                flat.append((grad if name == "encoder" else grad.t()).flatten())
        return torch.cat(flat)


def members(algo, *overrides, probe=None):
    """A trainer, and two batches of observations for it."""
    line = (*quick(algo, probe), "network.hidden=[7,6]", *overrides)
    learner = learner_of(*(plan(*line, f"seed={seed}") for seed in range(MEMBERS)))
    generator = torch.Generator().manual_seed(0)
    if "network.norm=layer" in overrides:  # gains of 1 and biases of 0 would hide a mistake
        weights = learner.trainer.critic.network.weights.detach()
        weights += 0.2 * torch.randn(weights.shape, generator=generator)
    obs = torch.randn(2, MEMBERS, SAMPLES, learner.obs_size, generator=generator)
    return learner.trainer, *obs


def check(optimizer, loss, plain_loss):
    """`plain_loss(member, *twins)` must have the same value and the same gradient."""
    network, gradient = optimizer.trained, optimizer.gradient(loss)
    for member in range(MEMBERS):
        twins = [Plain(network, member, twin) for twin in range(network.layout.copies)]
        expected = plain_loss(member, *twins)
        expected.backward()
        close(loss[member], expected)
        close(gradient[member], torch.cat([twin.flat_gradient() for twin in twins]))
        assert gradient[member].any()


ENCODERS = {
    "tanh": (["network.activation=tanh"], None),
    "relu": (["network.activation=relu"], None),
    "custom": ([f"network._target_={__name__}.Custom"], None),
    "weightless": ([f"network._target_={__name__}.Weightless"], None),
    "lazy": ([f"network._target_={__name__}.LazyAndInPlace"], None),
    "gated": ([f"network._target_={__name__}.Gated"], None),
    "ignoring": ([f"network._target_={__name__}.Ignoring"], None),
    "norm": (["network.norm=layer", "network.critic_hidden=[5,9]"], None),
    "cnn": (["network=cnn", "network.kwargs.channels=[4,4]"], "ImageObs"),
}
each_network = pytest.mark.parametrize(("overrides", "probe"), ENCODERS.values(), ids=ENCODERS)


@each_network
def test_a_network_that_is_called_twice(overrides, probe):
    trainer, first, second = members("a2c", *overrides, probe=probe)
    check(
        trainer.critic_optimizer,
        (trainer.critic(first) * trainer.critic(second)).sum(-1),
        lambda m, net: (net("value", first[m]) * net("value", second[m])).sum(),
    )


@each_network
def test_twin_critics(overrides, probe):
    trainer, obs, other = members("td3", *overrides, probe=probe)
    action = other[..., :1]
    q, first = trainer.critic(obs, action), trainer.critic.first(other, action)
    assert not torch.allclose(q[0], q[1])

    def plain_loss(m, *twins):
        one, two = (twin("value", obs[m], action[m]) for twin in twins)
        return (one.square() + 3 * two + twins[0]("value", other[m], action[m])).sum()

    check(trainer.critic_optimizer, (q[0].square() + 3 * q[1] + first).sum(-1), plain_loss)


@pytest.mark.parametrize("network", ["tanh", "gated", "norm"])
def test_an_actors_gradient_comes_through_the_critic(network):
    trainer, obs, _ = members("ddpg", *ENCODERS[network][0])

    def plain_loss(m, actor):
        critic = Plain(trainer.critic.network, m, 0)
        return critic("value", obs[m], actor("action", obs[m]).tanh()).sum()

    check(trainer.actor_optimizer, trainer.critic(obs, trainer.actor(obs))[0].sum(-1), plain_loss)


@pytest.mark.parametrize("norm", ["none", "layer"])
def test_a_dueling_network(norm):
    trainer, obs, _ = members("dqn", "network=dueling", f"network.norm={norm}")

    def plain_loss(m, net):
        value_stream, advantage_stream = net.trunk(obs[m]).split(6, 1)
        value, advantage = net.layers["value"](value_stream), net.layers["q"](advantage_stream)
        return (value + advantage - advantage.mean(1, keepdim=True)).square().sum()

    check(trainer.critic_optimizer, trainer.critic(obs).square().sum((1, 2)), plain_loss)


@pytest.mark.parametrize("algo", TRAINERS)
def test_a_critic_has_its_own_widths_and_every_network_its_norms(algo):
    line = [each for each in quick(algo) if algo != "dqn" or "network.hidden" not in each]
    trainer = learner_of(plan(*line, "network.critic_hidden=[5,3]", "network.norm=layer")).trainer
    for role, widths in {"actor": [8], "critic": [5, 3]}.items():
        if hasattr(trainer, role):
            network = getattr(trainer, role).network
            norms = [pieces(network, name) for name in network.blocks if name.startswith("norm")]
            expected = [([1] * width, [0] * width) for width in widths]
            assert [(gain.tolist(), bias.tolist()) for gain, bias in norms] == expected


def test_a_shared_trunk_takes_one_clipped_step_on_both_losses():
    sgd = ("optimizer=sgd", "optimizer.lr=0.1", "optimizer.max_grad_norm=0.5")
    trainer, obs, _ = members("a2c", "network=shared", *sgd)
    network = trainer.actor.network
    plains, before = [Plain(network, m, 0) for m in range(MEMBERS)], network.weights.clone()
    metrics = trainer.descend(
        actor=trainer.actor(obs).log_probs[..., 0, 0].sum(-1), critic=trainer.critic(obs).sum(-1)
    )
    for m, net in enumerate(plains):
        net("logits", obs[m]).log_softmax(1)[:, 0].sum().backward()
        actor_gradient = net.flat_gradient()
        net("value", obs[m]).sum().backward()
        close(metrics["grad_norm/actor"][m], actor_gradient.norm())
        close(metrics["grad_norm/critic"][m], (net.flat_gradient() - actor_gradient).norm())
        assert nn.utils.clip_grad_norm_(net.parameters(), 0.5) > 0.5
        close(network.weights[m], before[m] - 0.1 * net.flat_gradient())


def test_the_default_weights_are_those_of_nn_linear_under_the_runs_seed():
    trainer, _, _ = members("a2c", "network.init=pytorch")
    with torch.random.fork_rng():
        torch.manual_seed(2)
        for role, outputs in ((trainer.actor, 2), (trainer.critic, 1)):
            layers = [nn.Linear(4, 7), nn.Linear(7, 6), nn.Linear(6, outputs)]
            flat = [x.t().flatten() for layer in layers for x in layer.parameters()]
            close(role.network.weights[2], torch.cat(flat))


@pytest.mark.parametrize(("layer", "inputs", "gain"), [("hidden1", 7, 2**0.5), ("logits", 6, 0.01)])
def test_orthogonal_weights(layer, inputs, gain):
    trainer, _, _ = members("a2c", "network.init=orthogonal")
    weight, bias = pieces(trainer.actor.network, layer)
    unit = weight.view(inputs, -1) / gain
    close(unit.T @ unit, torch.eye(len(bias)))
    assert not bias.any()


def test_a_modules_first_weights_come_from_the_seed_and_leave_the_global_generator_alone():
    before = torch.get_rng_state()
    networks = [members("a2c", *ENCODERS["custom"][0])[0].actor.network for _ in range(2)]
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.equal(networks[0].weights, networks[1].weights)
    first, second = (torch.cat(pieces(networks[0], "encoder", member)) for member in (0, 1))
    assert not torch.equal(first, second)


def test_a_table_changes_only_the_visited_state():
    line = ("algo=actor_critic", "preset=null", "env=corridor", "network=tabular", "optimizer=sgd")
    trainer = learner_of(plan(*line, "optimizer.lr=0.1", "algo.value_weight=0.5")).trainer
    cells = torch.eye(5).view(5, 1, 1, 5)
    trainer.update(replace(rollout([(0, 1, -1, 0, None)]), obs=cells[2], next_obs=cells[3]))
    close(trainer.critic.network.weights, [0, 0, -0.1, 0, 0])
    close(trainer.actor.network.weights, [0, 0, -0.1 * 0.5, 0, 0])


def test_bf16_products_stay_close_to_fp32():
    (exact, obs, _), (rounded, _, _) = (
        members("a2c", "network.hidden=[32,32]", f"precision={p}") for p in ("fp32", "bf16")
    )
    assert not torch.equal(rounded.critic(obs), exact.critic(obs))
    close(rounded.critic(obs), exact.critic(obs), 0.01)


@pytest.mark.parametrize(
    ("shape", "features"),
    [
        ((84, 84, 3), (8, 7, 7)),
        ((4, 84, 84), (8, 7, 7)),
        ((10, 16), (8, 4, 10)),
        ((4, 4, 1), (8, 1, 1)),
    ],
)
def test_the_cnn_finds_the_channels_and_fits_its_kernels_to_the_image(shape, features):
    assert Cnn(shape, [8, 8, 8])(torch.zeros(2, *shape)).shape == (2, *features)


def test_a_convolutions_cost_counts_each_position():
    line = ("network=cnn", "network.kwargs.channels=[4]", "network.hidden=[]")
    network = members("td3", *line, probe="ImageObs")[0].critic.network
    convolution, head = 6 * 6 * (3 * 3 * 3 * 4) + 4, 6 * 6 * 4 + 1 + 1
    assert network.multiply_adds() == 2 * (convolution + head)
