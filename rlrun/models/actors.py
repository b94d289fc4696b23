"""Networks that choose actions. Each names the heads it needs and reads them."""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from rlrun.models.actions import Choices, Controls
from rlrun.models.approximator import Approximator, Build
from rlrun.models.distributions import Categorical, Gaussian
from rlrun.models.members import setting
from rlrun.models.network import Head

# Small first outputs make the first policy nearly the same in every state.
POLICY_GAIN = 0.01
IMPOSSIBLE_LOGIT = -1e9

Variance = Literal["learned", "state", "state_std"]


class CategoricalActor(Approximator):
    """A softmax for each component. Those with fewer options than the widest are padded."""

    def __init__(self, build: Build, actions: Choices, table: bool) -> None:
        options = max(actions.counts)
        # A table of two-way choices holds one number per state: the log-odds of the second.
        one_logit = table and options == 2
        size = actions.size * (options - one_logit)
        super().__init__(build({"logits": Head(size, POLICY_GAIN)}))
        self.one_logit, self.components = one_logit, actions.size
        self.noise_shape: tuple[int, ...] = (actions.size, options)
        absent = torch.arange(options) >= torch.tensor(actions.counts).unsqueeze(1)
        self.absent = setting(absent) if absent.any() else None

    def forward(self, obs: Tensor) -> Categorical:
        (logits,) = self.network(obs, "logits")
        logits = logits.unflatten(-1, (self.components, -1))
        if self.one_logit:
            logits = pad(logits, (1, 0))
        if self.absent is not None:
            logits = logits.masked_fill(self.absent, IMPOSSIBLE_LOGIT)
        return Categorical(logits.log_softmax(-1))


class GaussianActor(Approximator):
    """Its samples may leave the bounds. The env gets them clipped, and the loss as they were."""

    def __init__(
        self,
        build: Build,
        actions: Controls,
        variance: Variance,
        initial_std: Tensor,
        bounded_mean: bool,
    ) -> None:
        mean = Head(actions.size, POLICY_GAIN)
        spread = Head(actions.size, POLICY_GAIN, constant=variance == "learned")
        super().__init__(build({"mean": mean, "spread": spread}))
        self.actions, self.variance, self.bounded_mean = actions, variance, bounded_mean
        self.initial_std = setting(initial_std)
        self.noise_shape: tuple[int, ...] = (actions.size,)

    def forward(self, obs: Tensor) -> Gaussian:
        mean, spread = self.network(obs, "mean", "spread")
        if self.variance == "learned":
            std = self.initial_std.unsqueeze(-1) * spread.exp()
        elif self.variance == "state_std":  # a head of 0 gives initial_std
            std = self.initial_std.unsqueeze(-1) * softplus(spread) / math.log(2) + 1e-5
        else:  # the head gives a variance in the env's own units
            variance = softplus(spread).clamp(min=1e-30)  # the root's slope is infinite at 0
            std = (variance.sqrt() + 1e-5) / self.actions.half_range
        if self.bounded_mean:
            mean = torch.where(self.actions.bounded, mean.tanh(), mean)
        return Gaussian(mean, std)


class SquashedActor(Approximator):
    """A Gaussian with a state-dependent deviation, whose samples go through tanh."""

    def __init__(self, build: Build, actions: Controls) -> None:
        head = Head(actions.size, POLICY_GAIN)
        super().__init__(build({"mean": head, "log_std": head}))

    def forward(self, obs: Tensor) -> Gaussian:
        mean, log_std = self.network(obs, "mean", "log_std")
        return Gaussian(mean, log_std.clamp(-20, 2).exp())


class DeterministicActor(Approximator):
    """One action for each observation, from -1 to 1."""

    def __init__(self, build: Build, actions: Controls) -> None:
        super().__init__(build({"action": Head(actions.size, POLICY_GAIN)}))

    def forward(self, obs: Tensor) -> Tensor:
        return self.network(obs, "action")[0].tanh()
