"""Noise for deterministic actors."""

import torch
from torch import Tensor, nn

from rlrun.models.parts import Parts
from rlrun.models.state import save_as


class ActionNoise(nn.Module):
    """Gaussian, or with `theta` an Ornstein-Uhlenbeck process that starts each episode at zero:
    x <- (1 - theta) x + std * noise. Its pushes last, which helps where inertia matters."""

    def __init__(self, parts: Parts, std: Tensor, theta: Tensor | None) -> None:
        super().__init__()
        self.clock, self.std, self.theta = parts.clock, std, theta
        self.last = nn.Buffer(torch.zeros(parts.members, parts.num_envs, parts.controls.size))
        save_as(self, last=self.last)

    def forward(self, noise: Tensor) -> Tensor:
        """From standard normal noise, [member, env, component]."""
        fresh = self.std.unsqueeze(-1) * noise
        if self.theta is None:
            return fresh
        kept = torch.where(self.clock.episode_steps == 0, 0, 1 - self.theta)
        return self.last.copy_(kept.unsqueeze(-1) * self.last + fresh)
