"""Layers that hold no weights: they are handed theirs, as [member, n] pieces, on each call."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Generator, Tensor, nn
from torch.func import functional_call, vmap

from rlrun.settings import NetworkSettings
from rlrun.usercode.blame import import_target
from rlrun.usercode.seeding import seeded_globals

# Narrower products are bound by memory, so bfloat16 would cost them precision and gain nothing.
MIN_BF16_WIDTH = 32
MODAL_LAYERS = (nn.modules.batchnorm._BatchNorm, nn.modules.dropout._DropoutNd)


@dataclass(frozen=True)
class Linear:
    inputs: int
    outputs: int
    init: str
    gain: float  # of the orthogonal initialisation
    bf16: bool

    def draw(self, generator: Generator) -> list[Tensor]:
        """One member's first weight, [input, output], and bias."""
        weight, bias = torch.zeros(self.outputs, self.inputs), torch.zeros(self.outputs)
        if self.init == "table":
            return [weight.T]
        if self.init == "orthogonal":
            nn.init.orthogonal_(weight, self.gain, generator=generator)
        else:
            bound = 1 / math.sqrt(self.inputs)
            weight.uniform_(-bound, bound, generator=generator)
            bias.uniform_(-bound, bound, generator=generator)
        return [weight.T, bias]

    def __call__(self, pieces: list[Tensor], x: Tensor) -> Tensor:
        weight = pieces[0].view(-1, self.inputs, self.outputs)
        if self.init == "table":
            return x.bmm(weight)
        bias = pieces[1].unsqueeze(1)
        if self.bf16 and min(self.inputs, self.outputs) >= MIN_BF16_WIDTH:
            return x.bfloat16().bmm(weight.bfloat16()).float() + bias
        return torch.baddbmm(bias, x, weight)


@dataclass(frozen=True)
class Constant:
    """Learned numbers that ignore the input. They start at zero."""

    outputs: int

    def draw(self, generator: Generator) -> list[Tensor]:
        return [torch.zeros(self.outputs)]

    def __call__(self, pieces: list[Tensor], x: Tensor) -> Tensor:
        return pieces[0].unsqueeze(1)


class Encoder:
    """An ordinary nn.Module, from observations to features, run once for each member."""

    def __init__(self, settings: NetworkSettings, obs_shape: tuple[int, ...]) -> None:
        self.settings, self.obs_shape = settings, obs_shape
        self.module = self.build(settings, obs_shape, seed=0)
        self.shapes = {name: weight.shape for name, weight in self._trained(self.module)}
        # A trial as in a sweep, so that a module which cannot be batched fails here.
        pieces = [weight.reshape(1, -1).expand(2, -1) for _, weight in self._trained(self.module)]
        self.outputs = self(pieces, torch.zeros(2, 2, math.prod(obs_shape))).shape[-1]

    @staticmethod
    def build(settings: NetworkSettings, obs_shape: tuple[int, ...], seed: int) -> nn.Module:
        assert settings.target is not None
        module_class = import_target(settings.target)
        # Modules initialise themselves from the global generators.
        with seeded_globals(seed):
            module = module_class(obs_shape, **settings.kwargs)
            features = module(torch.zeros(2, *obs_shape))  # lazy layers make their weights
        if not isinstance(features, Tensor) or features.ndim < 2 or len(features) != 2:
            raise ValueError("forward must return one tensor, [batch, features]")
        for layer in module.modules():
            if isinstance(layer, MODAL_LAYERS):
                raise ValueError(
                    f"its {type(layer).__name__} would act differently while collecting and while "
                    "learning, unlike LayerNorm and GroupNorm"
                )
        return module

    @staticmethod
    def _trained(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
        return ((name, w.detach()) for name, w in module.named_parameters() if w.requires_grad)

    def untrained(self) -> list[Tensor]:
        """Buffers and frozen parameters, which all members share."""
        return [
            *self.module.buffers(),
            *(w for w in self.module.parameters() if not w.requires_grad),
        ]

    def weight_reuses(self) -> int:
        """Products beyond one for each weight: a convolution repeats its own at every position."""
        reuses = []

        def count(layer: nn.Module, _inputs: object, output: Tensor) -> None:
            if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d):
                reuses.append(layer.weight.numel() * (output[0, 0].numel() - 1))

        with nn.modules.module.register_module_forward_hook(count):
            self.module(torch.zeros(2, *self.obs_shape))
        return sum(reuses)

    def draw(self, generator: Generator) -> list[Tensor]:
        seed = int(torch.randint(2**31, (), generator=generator))
        module = self.build(self.settings, self.obs_shape, seed)
        return [weight for _, weight in self._trained(module)]

    def __call__(self, pieces: list[Tensor], obs: Tensor) -> Tensor:
        def one_member(pieces: list[Tensor], obs: Tensor) -> Tensor:
            shapes = self.shapes.items()
            weights = {n: p.view(shape) for (n, shape), p in zip(shapes, pieces, strict=True)}
            own = obs.view(-1, *self.obs_shape).clone()  # the module may change it in place
            return functional_call(self.module, weights, own).flatten(1)

        if len(obs) == 1:  # vmap would take longer than a small module does
            return one_member(pieces, obs).unsqueeze(0)
        return vmap(one_member)(pieces, obs)


Layer = Linear | Constant | Encoder
