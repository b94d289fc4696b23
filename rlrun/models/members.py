"""Numbers that differ between the members of a chunk."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from rlrun.models.state import save_as


def per_member(values: Iterable[float]) -> Tensor:
    """One number for each member, as [member, 1], which broadcasts over samples and weights."""
    return torch.tensor([[value] for value in values], dtype=torch.float32)


def setting(value: Tensor) -> Tensor:
    """A buffer that the config determines, so checkpoints leave it out."""
    return nn.Buffer(value, persistent=False)


class Clock(nn.Module):
    """How far each member has come. The training loop winds it and trainers read it."""

    def __init__(self, members: int, num_envs: int, total_steps: int) -> None:
        super().__init__()
        self.steps = nn.Buffer(torch.zeros(members, 1, dtype=torch.int64))
        self.steps_before_rollout: Tensor = nn.Buffer(torch.zeros_like(self.steps))
        self.episode_steps = nn.Buffer(torch.zeros(members, num_envs, dtype=torch.int64))
        self.total_steps = setting(torch.full_like(self.steps, total_steps))
        save_as(self, steps=self.steps, steps_before_rollout=self.steps_before_rollout)
        save_as(self, episode_steps=self.episode_steps)

    def progress(self) -> Tensor:
        """The share of the run that was over when the current rollout began, [member, 1]."""
        return (self.steps_before_rollout / self.total_steps).clamp(max=1)
