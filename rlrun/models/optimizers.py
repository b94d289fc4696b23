"""The update rules. Unlike torch.optim's, every hyperparameter may differ by member."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlrun.models.members import Clock, per_member, setting
from rlrun.models.network import Weights
from rlrun.models.state import save_as
from rlrun.settings import (
    AdamSettings,
    AdamWSettings,
    OptimizerSettings,
    RMSpropSettings,
    SGDSettings,
)
from rlrun.usercode.blame import BrokenRule


class UpdateRule(nn.Module):
    """Turns a gradient into the direction of a step: weights -= lr * direction."""

    def direction(self, grad: Tensor, weights: Tensor) -> Tensor:
        raise NotImplementedError


class SGD(UpdateRule):
    def __init__(self, settings: Sequence[SGDSettings], weights: Tensor) -> None:
        super().__init__()
        self.momentum = setting(per_member(s.momentum for s in settings))
        self.velocity = nn.Buffer(torch.zeros_like(weights))
        save_as(self, velocity=self.velocity)

    def direction(self, grad: Tensor, weights: Tensor) -> Tensor:
        return self.velocity.mul_(self.momentum).add_(grad)


class RMSprop(UpdateRule):
    def __init__(self, settings: Sequence[RMSpropSettings], weights: Tensor) -> None:
        super().__init__()
        self.rate = setting(per_member(1 - s.alpha for s in settings))
        self.eps = setting(per_member(s.eps for s in settings))
        self.square = nn.Buffer(torch.zeros_like(weights))
        save_as(self, square=self.square)

    def direction(self, grad: Tensor, weights: Tensor) -> Tensor:
        return grad / (self.square.lerp_(grad.square(), self.rate).sqrt() + self.eps)


class Adam(UpdateRule):
    def __init__(self, settings: Sequence[AdamSettings], weights: Tensor) -> None:
        super().__init__()
        self.mean_rate = setting(per_member(1 - s.beta1 for s in settings))
        self.square_rate = setting(per_member(1 - s.beta2 for s in settings))
        self.eps = setting(per_member(s.eps for s in settings))
        self.mean = nn.Buffer(torch.zeros_like(weights))
        self.square = nn.Buffer(torch.zeros_like(weights))
        # The same running averages, taken of the constant 1, are the corrections 1 - beta^t.
        self.mean_bias = nn.Buffer(torch.zeros_like(self.eps))
        self.square_bias = nn.Buffer(torch.zeros_like(self.eps))
        save_as(self, mean=self.mean, mean_bias=self.mean_bias)
        save_as(self, square=self.square, square_bias=self.square_bias)

    def direction(self, grad: Tensor, weights: Tensor) -> Tensor:
        self.mean.lerp_(grad, self.mean_rate)
        self.square.lerp_(grad.square(), self.square_rate)
        self.mean_bias.addcmul_(1 - self.mean_bias, self.mean_rate)
        self.square_bias.addcmul_(1 - self.square_bias, self.square_rate)
        deviation = (self.square * self.square_bias.reciprocal()).sqrt()
        return self.mean / (self.mean_bias * (deviation + self.eps))


class AdamW(Adam):
    def __init__(self, settings: Sequence[AdamWSettings], weights: Tensor) -> None:
        super().__init__(settings, weights)
        self.weight_decay = setting(per_member(s.weight_decay for s in settings))

    def direction(self, grad: Tensor, weights: Tensor) -> Tensor:
        return super().direction(grad, weights) + self.weight_decay * weights


class Adamax(UpdateRule):
    def __init__(self, settings: Sequence[AdamSettings], weights: Tensor) -> None:
        super().__init__()
        self.beta1 = setting(per_member(s.beta1 for s in settings))
        self.beta2 = setting(per_member(s.beta2 for s in settings))
        self.eps = setting(per_member(s.eps for s in settings))
        # Sums that fade by beta1, of the gradient and of the constant 1. Their ratio is the mean.
        self.total = nn.Buffer(torch.zeros_like(weights))
        self.count = nn.Buffer(torch.zeros_like(self.eps))
        self.peak = nn.Buffer(torch.zeros_like(weights))
        save_as(self, total=self.total, count=self.count, peak=self.peak)

    def direction(self, grad: Tensor, weights: Tensor) -> Tensor:
        self.total.mul_(self.beta1).add_(grad)
        self.count.mul_(self.beta1).add_(1)
        self.peak.mul_(self.beta2).clamp_(min=grad.abs() + self.eps)
        return self.total / (self.count * self.peak)


UPDATE_RULES: dict[str, type[UpdateRule]] = {
    "adam": Adam,
    "adamax": Adamax,
    "adamw": AdamW,
    "rmsprop": RMSprop,
    "sgd": SGD,
}


def norm(grad: Tensor) -> Tensor:
    """Each member's Euclidean norm, [member, 1]."""
    return torch.linalg.vector_norm(grad, dim=1, keepdim=True)


class Optimizer(nn.Module):
    """Trains one set of weights: a rule, a rate with its schedule, and clipping."""

    def __init__(
        self, trained: Weights, settings: Sequence[OptimizerSettings], lr: Tensor, clock: Clock
    ) -> None:
        super().__init__()
        self.trained, self.clock, self.schedule = trained, clock, settings[0].schedule
        # Gradients are taken at `trained.weights` and steps land on `weights`: the same tensor,
        # except in A3C, where several workers step one shared copy.
        self.weights: Tensor
        self.register_buffer("weights", trained.weights)
        self.rule = UPDATE_RULES[settings[0].name](settings, trained.weights.detach())
        self.initial_lr = setting(lr)
        self.max_grad_norm = setting(per_member(s.max_grad_norm or math.inf for s in settings))
        save_as(self, self.rule, weights=self.weights, trained=self.trained)

    def keep_master_copy(self) -> None:
        """From now on, step a copy of the weights, which processes can share."""
        self.weights = self.weights.detach().clone()

    def fetch_master_copy(self) -> None:
        self.trained.weights.detach().copy_(self.weights)

    def lr(self) -> Tensor:
        if self.schedule == "linear":
            return self.initial_lr * (1 - self.clock.progress())
        if self.schedule == "cosine":
            return self.initial_lr * (1 + (math.pi * self.clock.progress()).cos()) / 2
        return self.initial_lr

    def gradient(self, loss: Tensor) -> Tensor:
        """From [member] to [member, n]. No weight affects two members' losses, so the sum's
        gradient holds each member's own."""
        if loss.shape[:1] != self.weights.shape[:1]:
            raise BrokenRule(1, f"a loss has shape {list(loss.shape)}", tensor=loss)
        return torch.autograd.grad(loss.sum(), self.trained.weights, retain_graph=True)[0]

    def step(self, grad: Tensor, grad_norm: Tensor, lr: Tensor) -> None:
        with torch.no_grad():
            clipped = grad * (self.max_grad_norm / (grad_norm + 1e-6)).clamp(max=1)
            self.weights.sub_(lr * self.rule.direction(clipped, self.weights))

    def descend(self, loss: Tensor) -> None:
        grad = self.gradient(loss)
        self.step(grad, norm(grad), self.lr())
