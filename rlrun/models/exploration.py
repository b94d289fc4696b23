"""Exploration noise that lasts for more than one step."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlrun.models.members import setting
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


class HeldNoise(nn.Module):
    """Standard normal noise as a sum of parts, each of which is held for its own number of steps.
    Holds that grow by a constant factor give nearly pink noise (Eberhard et al., 2023), which
    strays much further than noise that is new on every step."""

    def __init__(self, parts: Parts, hold_steps: Sequence[int]) -> None:
        super().__init__()
        self.clock, self.hold_steps = parts.clock, setting(torch.tensor(hold_steps))
        self.noise_shape = (len(hold_steps), parts.controls.size)
        self.held = nn.Buffer(torch.zeros(parts.members, parts.num_envs, *self.noise_shape))
        save_as(self, held=self.held)

    def forward(self, noise: Tensor) -> Tensor:
        """From standard normal noise, [member, env, part, component], to [member, env, component]."""
        expired = self.clock.episode_steps.unsqueeze(-1) % self.hold_steps == 0
        self.held.copy_(torch.where(expired.unsqueeze(-1), noise, self.held))
        return self.held.sum(2) / len(self.hold_steps) ** 0.5
