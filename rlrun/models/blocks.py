"""What a network is made of. A block holds no weights: it is handed its own on each call."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Generator, Tensor
from torch.nn.functional import layer_norm, leaky_relu

ACTIVATIONS = {"tanh": torch.tanh, "relu": torch.relu, "leaky_relu": leaky_relu}
# Narrower products are bound by memory, so bfloat16 would cost them precision and gain nothing.
MIN_BF16_WIDTH = 32
SPARSITY = 0.9  # the share of a unit's weights that the sparse initialisation leaves at zero
MOMENTUM = 0.1  # the share by which running statistics follow each batch's
EPS = 1e-5


class Context(NamedTuple):
    """What any block may read during one call of its network, beside the previous one's output."""

    action: Tensor | None  # of a critic Q(s, a), [member, sample, component]
    training: bool = False  # the call is one that the network learns from, so statistics may move
    statistics: Tensor | None = None  # the block's own running ones, which it changes in place


class Block(Protocol):
    def draw(self, generator: Generator) -> list[Tensor]:
        """One member's first parameters."""
        return []

    def first_statistics(self) -> Tensor | None:
        """One member's, if the block keeps any."""
        return None

    def __call__(self, params: list[Tensor], x: Tensor, context: Context) -> Tensor:
        """Each parameter is flat, [member, n]. Input and output are [member, sample, feature]."""


@dataclass(frozen=True)
class Linear(Block):
    inputs: int
    outputs: int
    init: str
    gain: float  # of the orthogonal initialisation
    bf16: bool
    bias: bool = True

    def draw(self, generator: Generator) -> list[Tensor]:
        """The weight, [input, output], and the bias."""
        weight, bias = torch.zeros(self.outputs, self.inputs), torch.zeros(self.outputs)
        bound = 1 / math.sqrt(self.inputs)
        if self.init == "orthogonal":
            torch.nn.init.orthogonal_(weight, self.gain, generator=generator)
        elif self.init == "pytorch":
            weight.uniform_(-bound, bound, generator=generator)
            bias.uniform_(-bound, bound, generator=generator)
        elif self.init == "sparse":
            zeros = min(math.ceil(SPARSITY * self.inputs), self.inputs - 1)
            ranks = torch.rand(weight.shape, generator=generator).argsort()
            weight.uniform_(-bound, bound, generator=generator).masked_fill_(ranks < zeros, 0)
        return [weight.T, bias] if self.bias else [weight.T]

    def __call__(self, params: list[Tensor], x: Tensor, context: Context) -> Tensor:
        weight = params[0].view(-1, self.inputs, self.outputs)
        bias = params[1].unsqueeze(1) if self.bias else None
        if self.bf16 and self.init != "table" and min(self.inputs, self.outputs) >= MIN_BF16_WIDTH:
            product = x.bfloat16().bmm(weight.bfloat16()).float()
            return product if bias is None else product + bias
        return x.bmm(weight) if bias is None else torch.baddbmm(bias, x, weight)

    def with_unit_norms(self, params: list[Tensor]) -> list[Tensor]:
        """The same parameters, with each unit's incoming weights scaled to length 1."""
        weight = params[0].view(-1, self.inputs, self.outputs)
        scale = (weight.square().sum(1, keepdim=True) + 1e-12).rsqrt()
        return [(weight * scale).flatten(1), *params[1:]]


@dataclass(frozen=True)
class Normalization(Block):
    """gain * (x - mean) / sqrt(variance + EPS) + bias."""

    size: int
    affine: bool  # or else there is no gain and no bias

    def draw(self, generator: Generator) -> list[Tensor]:
        return [torch.ones(self.size), torch.zeros(self.size)] if self.affine else []


@dataclass(frozen=True)
class LayerNorm(Normalization):
    """Over the units, for each sample (Ba et al., 2016)."""

    groups: int  # layers that lie side by side in the input, each normalised by itself

    def __call__(self, params: list[Tensor], x: Tensor, context: Context) -> Tensor:
        grouped = x.unflatten(-1, (self.groups, -1))
        x = layer_norm(grouped, (self.size // self.groups,), eps=EPS).flatten(-2)
        return torch.addcmul(params[1].unsqueeze(1), x, params[0].unsqueeze(1)) if params else x


class BatchRenorm(Normalization):
    """Over the samples, for each unit, by running means of the batches' statistics (Ioffe, 2017).

    So the output is the same function in training and outside it. The gradient is still batch
    normalisation's: it knows that shifting or stretching all of a unit's inputs changes nothing.
    """

    def first_statistics(self) -> Tensor:
        return torch.stack([torch.zeros(self.size), torch.ones(self.size)])

    def __call__(self, params: list[Tensor], x: Tensor, context: Context) -> Tensor:
        running = context.statistics
        assert running is not None
        if context.training:
            batch_mean = x.mean(1, keepdim=True)
            batch_variance = (x - batch_mean.detach()).square().mean(1, keepdim=True)
            running.lerp_(torch.cat([batch_mean, batch_variance], 1).detach(), MOMENTUM)
        mean, variance = running.chunk(2, 1)
        scale = (variance + EPS).rsqrt()
        shift = -mean * scale
        if context.training:  # a factor of 1 and a term of 0, which bring in the batch's gradients
            stretch = ((batch_variance.detach() + EPS) / (batch_variance + EPS)).sqrt()
            shift = shift + (batch_mean.detach() - batch_mean * stretch) * scale
            scale = scale * stretch
        if params:
            gain, bias = (param.unsqueeze(1) for param in params)
            scale, shift = gain * scale, gain * shift + bias
        return x * scale + shift


@dataclass(frozen=True)
class Activation(Block):
    name: str

    def __call__(self, params: list[Tensor], x: Tensor, context: Context) -> Tensor:
        return ACTIVATIONS[self.name](x)


class ConcatAction(Block):
    def __call__(self, params: list[Tensor], x: Tensor, context: Context) -> Tensor:
        assert context.action is not None
        return torch.cat([x, context.action], -1)


@dataclass(frozen=True)
class Constant(Block):
    """Learned numbers that ignore the input. They start at zero."""

    outputs: int

    def draw(self, generator: Generator) -> list[Tensor]:
        return [torch.zeros(self.outputs)]

    def __call__(self, params: list[Tensor], x: Tensor, context: Context) -> Tensor:
        return params[0].unsqueeze(1)
