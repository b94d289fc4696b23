"""Experience, as trainers receive it. Tensors are [member, sample] or [member, sample, feature]."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Samples, some of which may be padding that keeps the shapes fixed."""

    valid: Tensor | None  # false on padding; None if there is never any
    # A transition's further declared fields, by name. A minibatch gets its rollout's.
    extras: Mapping[str, Tensor] = field(default_factory=dict, kw_only=True)

    def count(self, x: Tensor) -> Tensor:
        """The number of real samples, [member]."""
        return self.sum(torch.ones_like(x))

    def sum(self, x: Tensor) -> Tensor:
        """Over the real samples: from [member, sample] to [member]."""
        return (x if self.valid is None else torch.where(self.valid, x, 0)).sum(-1)

    def mean(self, x: Tensor) -> Tensor:
        """Over the real samples: from [member, sample] to [member]."""
        return x.mean(-1) if self.valid is None else self.sum(x) / self.count(x).clamp(min=1)


@dataclass(frozen=True)
class Transitions(Batch):
    obs: Tensor
    action: Tensor
    reward: Tensor
    next_obs: Tensor  # where the step led, also if the env was then reset
    terminated: Tensor  # the task ended: nothing follows next_obs


@dataclass(frozen=True)
class Rollout(Transitions):
    """Consecutive steps: all those of the first env, then all those of the second, and so on."""

    truncated: Tensor  # a time limit ended the episode, though the task would have gone on
    steps: int  # of each env


@dataclass(frozen=True)
class Replayed(Transitions):
    """Steps drawn from replay, each with a view of up to n steps of its own episode."""

    rewards: Tensor  # [member, sample, n], starting with `reward`; zero past `span`
    span: Tensor  # how many of the n steps there were
    last_obs: Tensor  # where the last of them led
    last_terminated: Tensor
