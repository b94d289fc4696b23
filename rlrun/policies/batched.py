"""A policy as one torch module, from the env's own arrays to the env's own actions.

Training leaves both conversions to Gymnasium and NumPy, which no exporter can follow.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from rlrun.policies.policy import Policy


def leaves(space: Space, name: str = "obs") -> Iterator[tuple[str, Space]]:
    """The arrays of an observation, in the order of flattening: obs, obs.KEY, obs.0.KEY, ..."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in _parts(space):
            yield from leaves(part, f"{name}.{key}")
    else:
        yield name, space


def batch(observations: Sequence[Any], space: Space, name: str = "obs") -> dict[str, np.ndarray]:
    """Observations as one array for each of `leaves`."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return {name: np.array(observations, space.dtype)}
    columns: dict[str, np.ndarray] = {}
    for key, part in _parts(space):
        columns |= batch([obs[key] for obs in observations], part, f"{name}.{key}")
    return columns


def _parts(space: spaces.Dict | spaces.Tuple) -> list[tuple[Any, Space]]:
    return list(space.items() if isinstance(space, spaces.Dict) else enumerate(space))


class BatchedPolicy(nn.Module):
    """Takes a [batch, *shape] tensor for each of `leaves`, and returns [batch, *action shape]."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.learner, self.spec = deepcopy(policy.learner), policy.spec
        self.spaces = [space for _, space in leaves(policy.spec.observation_space)]
        self.action_dtype = torch.from_numpy(np.zeros(0, self.spec.action_space.dtype)).dtype

    def forward(self, *obs: Tensor) -> Tensor:
        if self.spec.is_image:
            flat = obs[0].flatten(1)
        else:
            flat = torch.cat(list(map(_flatten, obs, self.spaces)), 1)
        space = self.spec.action_space
        action = self.learner(flat.unsqueeze(0)).reshape(-1, *(space.shape or ()))
        if isinstance(space, spaces.Box) and space.dtype != np.float32:
            # A bound rounded to float32 can lie just outside the real one.
            low, high = (torch.tensor(end, dtype=torch.float64) for end in (space.low, space.high))
            wide = action.double()
            action = (wide if self.action_dtype.is_floating_point else wide.round()).clamp(
                low, high
            )
        return action.to(self.action_dtype)


def _flatten(obs: Tensor, space: Space) -> Tensor:
    """Float32 [batch, size], as `gymnasium.spaces.flatten` gives it: choices become one-hot."""
    columns = obs.reshape(-1, int(np.prod(space.shape or ())))
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return columns.float()
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    starts = np.ravel(space.start).tolist()
    codes = [
        column == torch.arange(start, start + count)
        for column, start, count in zip(columns.long().split(1, 1), starts, counts, strict=True)
    ]
    return torch.cat([code.float() for code in codes], 1)
