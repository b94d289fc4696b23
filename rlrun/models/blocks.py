"""What a network is made of. A block holds no weights: it is handed its own on each call."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Generator, Tensor
from torch.nn.functional import layer_norm

ACTIVATIONS = {"tanh": torch.tanh, "relu": torch.relu}
# Narrower products are bound by memory, so bfloat16 would cost them precision and gain nothing.
MIN_BF16_WIDTH = 32


class Context(NamedTuple):
    """What any block may read during one call of its network, beside the previous one's output."""

    action: Tensor | None  # of a critic Q(s, a), [member, sample, component]


class Block(Protocol):
    def draw(self, generator: Generator) -> list[Tensor]:
        """One member's first parameters."""
        return []

    def __call__(self, params: list[Tensor], x: Tensor, context: Context) -> Tensor:
        """Each parameter is flat, [member, n]. Input and output are [member, sample, feature]."""


@dataclass(frozen=True)
class Linear(Block):
    inputs: int
    outputs: int
    init: str
    gain: float  # of the orthogonal initialisation
    bf16: bool

    def draw(self, generator: Generator) -> list[Tensor]:
        """The weight, [input, output], and the bias."""
        weight, bias = torch.zeros(self.outputs, self.inputs), torch.zeros(self.outputs)
        if self.init == "table":
            return [weight.T]
        if self.init == "orthogonal":
            torch.nn.init.orthogonal_(weight, self.gain, generator=generator)
        else:
            bound = 1 / math.sqrt(self.inputs)
            weight.uniform_(-bound, bound, generator=generator)
            bias.uniform_(-bound, bound, generator=generator)
        return [weight.T, bias]

    def __call__(self, params: list[Tensor], x: Tensor, context: Context) -> Tensor:
        weight = params[0].view(-1, self.inputs, self.outputs)
        if self.init == "table":
            return x.bmm(weight)
        bias = params[1].unsqueeze(1)
        if self.bf16 and min(self.inputs, self.outputs) >= MIN_BF16_WIDTH:
            return x.bfloat16().bmm(weight.bfloat16()).float() + bias
        return torch.baddbmm(bias, x, weight)


@dataclass(frozen=True)
class LayerNorm(Block):
    """gain * (x - mean(x)) / sqrt(var(x) + 1e-5) + bias, for each sample (Ba et al., 2016)."""

    width: int
    groups: int  # layers that lie side by side in the input, each normalised by itself

    def draw(self, generator: Generator) -> list[Tensor]:
        return [torch.ones(self.groups * self.width), torch.zeros(self.groups * self.width)]

    def __call__(self, params: list[Tensor], x: Tensor, context: Context) -> Tensor:
        gain, bias = params
        standardized = layer_norm(x.unflatten(-1, (self.groups, self.width)), (self.width,))
        return torch.addcmul(bias.unsqueeze(1), standardized.flatten(-2), gain.unsqueeze(1))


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
