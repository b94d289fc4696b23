"""A network for every member at once: a list of blocks, with all weights in one flat tensor."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Generator, Tensor, nn

from rlrun.models.blocks import (
    Activation,
    BatchNorm,
    Block,
    ConcatAction,
    Constant,
    Context,
    LayerNorm,
    Linear,
)
from rlrun.models.encoder import Encoder
from rlrun.models.state import save_as
from rlrun.settings import NetworkSettings


class Weights(nn.Module):
    """Anything that an optimizer can train: `weights` is [member, n]."""

    def __init__(self, initial: Tensor) -> None:
        super().__init__()
        self.weights: Tensor = nn.Buffer(initial.requires_grad_())
        save_as(self, self.weights)


@dataclass(frozen=True)
class Head:
    """One named output of a network."""

    size: int
    gain: float = 1.0  # of the orthogonal initialisation
    constant: bool = False  # learned, but the same for every observation


@dataclass(frozen=True)
class Layout:
    """Observation -> optional encoder -> (joined by the action) -> hidden layers -> heads."""

    settings: NetworkSettings
    obs_shape: tuple[int, ...]
    bf16: bool
    heads: Mapping[str, Head]
    is_critic: bool = False
    action_size: int = 0
    copies: int = 1  # independent networks under one optimizer, such as twin critics
    branched: bool = False  # each head has a last hidden layer to itself
    batch_norm: bool = False  # in each hidden layer, in place of `settings.norm`

    @property
    def hidden(self) -> tuple[int, ...]:
        return self.settings.critic_widths if self.is_critic else self.settings.hidden

    def blocks(self) -> tuple[dict[str, Block], dict[str, Block]]:
        """The trunk's, which run in turn, and the heads'. The flat weights have the same order."""
        settings = self.settings
        linear = partial(Linear, init=settings.init, bf16=self.bf16, bias=settings.init != "table")
        trunk: dict[str, Block] = {}
        width, has_action = math.prod(self.obs_shape), False
        if settings.target:
            encoder = trunk["encoder"] = Encoder(settings, self.obs_shape, self.action_size)
            width, has_action = encoder.outputs, encoder.uses_action
        if self.action_size and not has_action:
            trunk["concat_action"] = ConcatAction()
            width += self.action_size
        for depth, outputs in enumerate(self.hidden):
            branches = len(self.heads) if self.branched and depth == len(self.hidden) - 1 else 1
            total = branches * outputs
            # Batch normalisation would take a bias away again.
            trunk[f"hidden{depth}"] = linear(width, total, gain=2**0.5, bias=not self.batch_norm)
            if self.batch_norm:
                trunk[f"norm{depth}"] = BatchNorm(total, settings.affine)
            elif settings.norm == "layer":
                trunk[f"norm{depth}"] = LayerNorm(total, settings.affine, groups=branches)
            trunk[f"activation{depth}"] = Activation(settings.activation)
            width = outputs
        heads: dict[str, Block] = {}
        for name, head in self.heads.items():
            learned = linear(width, head.size, gain=head.gain)
            heads[name] = Constant(head.size) if head.constant else learned
        return trunk, heads


class Network(Weights):
    def __init__(self, layout: Layout, generators: Sequence[Generator]) -> None:
        trunk, heads = layout.blocks()
        blocks = trunk | heads
        drawn = [
            {name: block.draw(generator) for name, block in blocks.items()}
            for generator in generators
            for _ in range(layout.copies)
        ]
        flat = [param.flatten() for each in drawn for params in each.values() for param in params]
        super().__init__(torch.cat(flat).view(len(generators), -1).clone())
        self.layout, self.blocks, self.trunk = layout, blocks, list(trunk)
        self.sizes: list[int] = []  # of each parameter
        self.spans: dict[str, slice] = {}  # which of them are each block's
        for name, params in drawn[0].items():
            self.spans[name] = slice(len(self.sizes), len(self.sizes) + len(params))
            self.sizes += [param.numel() for param in params]
        self.statistics = nn.Module()  # by block, each [member, copy, ...]
        for name, block in blocks.items():
            if (first := block.first_statistics()) is not None:
                each = first.expand(len(generators), layout.copies, *first.shape)
                self.statistics.register_buffer(name, each.clone())
        save_as(self, statistics=self.statistics)
        self.encoder = next((b for b in trunk.values() if isinstance(b, Encoder)), None)
        for index, tensor in enumerate(self.encoder.untrained() if self.encoder else ()):
            self.register_buffer(f"untrained{index}", tensor, persistent=False)

    def multiply_adds(self) -> int:
        """Roughly, for one sample."""
        reuses = self.encoder.weight_reuses() if self.encoder else 0
        return self.weights.shape[1] + self.layout.copies * reuses

    def normalize_weights(self) -> None:
        """Scale each hidden unit's incoming weights to length 1."""
        flat = self.weights.detach()
        params = list(flat.view(-1, sum(self.sizes)).split_with_sizes(self.sizes, 1))
        for name in self.trunk:
            if isinstance(block := self.blocks[name], Linear):
                params[self.spans[name]] = block.with_unit_norms(params[self.spans[name]])
        flat.copy_(torch.cat(params, 1).view_as(flat))

    def forward(
        self,
        obs: Tensor,
        *heads: str,
        action: Tensor | None = None,
        first_copy: bool = False,
        training: bool = False,
    ) -> list[Tensor]:
        """From [member, sample, obs] to [member * copies, sample, size] for each named head.
        Only batch normalisation reads `training`."""
        layout, weights, x = self.layout, self.weights, obs
        if first_copy:
            weights = weights[:, : sum(self.sizes)]
        elif layout.copies > 1:
            weights = weights.view(-1, sum(self.sizes))
            x = x.repeat_interleave(layout.copies, 0)
            action = None if action is None else action.repeat_interleave(layout.copies, 0)
        # Every call cuts its parameters from the one leaf, so several calls' gradients add up.
        params = list(weights.split_with_sizes(self.sizes, 1))
        statistics = {
            name: each[:, 0] if first_copy else each.flatten(0, 1)
            for name, each in self.statistics.named_buffers()
        }

        def run(name: str, x: Tensor) -> Tensor:
            context = Context(action, training, statistics.get(name))
            return self.blocks[name](params[self.spans[name]], x, context)

        for name in self.trunk:
            x = run(name, x)
        if layout.branched and layout.hidden:
            branches = dict(zip(layout.heads, x.chunk(len(layout.heads), -1), strict=True))
            return [run(name, branches[name]) for name in heads]
        return [run(name, x) for name in heads]
