"""What the replay methods share: settings, warm-up, and the losses of Q(s, a) and a temperature."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from rlrun.algos.feeds import Replay
from rlrun.algos.trainer import Metrics, Trainer
from rlrun.settings import Count, Whole


def q_loss(q: Tensor, target: Tensor) -> Tensor:
    """The mean of (target - Q)^2, added over the twins: from [copy, member, sample] to [member]."""
    return (target - q).square().mean(-1).sum(0)


def q_metrics(q: Tensor, target: Tensor, one_step_target: Tensor) -> Metrics:
    """From one critic's Q, [member, sample]."""
    return {
        "td_delta": one_step_target - q[:, : one_step_target.shape[1]],
        "critic/q_mean": q,
        "critic/target": target,
        "critic/error": target - q,
    }


def temperature_loss(log_alpha: Tensor, log_prob: Tensor, target_entropy: Tensor | float) -> Tensor:
    """log alpha (H - target): alpha falls while the entropy H is above its target. [member]"""
    return (log_alpha * (-log_prob.detach() - target_entropy)).mean(-1)


class OffPolicy(Trainer):
    @dataclass(frozen=True)
    class Settings(Trainer.Settings):
        buffer_size: Count
        batch_size: Count
        warmup_steps: Whole
        rollout_steps: Count
        gradient_steps: Count
        n_steps: Count

    settings: Settings

    def feed(self) -> Replay:
        settings = self.settings
        return Replay(
            steps=settings.rollout_steps,
            gradient_steps=settings.gradient_steps,
            batch_size=settings.batch_size,
            buffer_size=settings.buffer_size,
            warmup_steps=settings.warmup_steps,
            n_steps=settings.n_steps,
        )

    def warming_up(self) -> Tensor:
        """[member, 1]"""
        return self.clock.steps < self.settings.warmup_steps

    def after_warmup(self, action: Tensor, noise: Tensor) -> Tensor:
        """`action`, or during warm-up a uniform one, made from the same standard normal noise."""
        uniform = torch.erf(noise / math.sqrt(2))
        return torch.where(self.warming_up().unsqueeze(-1), uniform, action)
