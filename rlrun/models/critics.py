"""Networks that estimate returns."""

from torch import Tensor

from rlrun.models.approximator import Approximator
from rlrun.models.network import Head

VALUE_HEAD = {"value": Head(1)}


class StateValue(Approximator):
    """V(s), as [member, sample]."""

    def forward(self, obs: Tensor) -> Tensor:
        return self.network(obs, "value")[0].squeeze(-1)


class ActionValue(Approximator):
    """Q(s, a) for continuous actions, as [copy, member, sample]: one row for each twin."""

    def forward(self, obs: Tensor, action: Tensor, training: bool = False) -> Tensor:
        (value,) = self.network(obs, "value", action=action, training=training)
        return value.view(obs.shape[0], -1, obs.shape[1]).transpose(0, 1)

    def first(self, obs: Tensor, action: Tensor) -> Tensor:
        """Row 0, [member, sample], without computing the others."""
        return self.network(obs, "value", action=action, first_copy=True)[0].squeeze(-1)


class ActionValues(Approximator):
    """Q(s, a) for every discrete action at once, as [member, sample, action]."""

    def forward(self, obs: Tensor) -> Tensor:
        return self.network(obs, "q")[0]


class DuelingActionValues(ActionValues):
    """Q = V + A - mean(A) (Wang et al., 2016), without the paper's scaling of the trunk's
    gradient by 1 / sqrt(2)."""

    def forward(self, obs: Tensor) -> Tensor:
        value, advantage = self.network(obs, "value", "q")
        return value + advantage - advantage.mean(-1, keepdim=True)
