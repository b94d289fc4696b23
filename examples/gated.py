"""Your own network as a critic Q(s, a): the action scales the features of the observation.

rlrun algo=td3 network._target_=gated.Gated 'network.hidden=[64]' total_steps=1e4
"""

import math

from torch import Tensor, nn


class Gated(nn.Module):
    """An actor is built from the same class, with `action_size` 0 and no action."""

    def __init__(self, obs_shape: tuple[int, ...], action_size: int, width: int = 64) -> None:
        super().__init__()
        self.embed = nn.Linear(math.prod(obs_shape), width)
        if action_size:
            self.gate = nn.Linear(action_size, width)

    def forward(self, obs: Tensor, action: Tensor | None = None) -> Tensor:
        """From [batch, *obs_shape] and [batch, action_size] to [batch, width]."""
        x = self.embed(obs.flatten(1)).relu()
        return x if action is None else x * (1 + self.gate(action))
