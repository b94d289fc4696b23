"""Your own network: an ordinary nn.Module that turns observations into features.

rlrun algo=ppo network._target_=residual.Residual 'network.hidden=[]' total_steps=2e4
"""

import math

from torch import Tensor, nn


class Residual(nn.Module):
    """rlrun passes `obs_shape`, then `network.kwargs`. It adds hidden layers and heads itself."""

    def __init__(self, obs_shape: tuple[int, ...], width: int = 64) -> None:
        super().__init__()
        self.embed = nn.Linear(math.prod(obs_shape), width)
        self.block = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
        )

    def forward(self, obs: Tensor) -> Tensor:
        """From [batch, *obs_shape] to [batch, width]."""
        x = self.embed(obs.flatten(1))
        return (x + self.block(x)).tanh()
