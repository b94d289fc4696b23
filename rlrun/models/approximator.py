"""What actors and critics have in common."""

import copy
from collections.abc import Callable, Mapping
from typing import Self

from torch import Tensor, nn

from rlrun.models.network import Head, Network
from rlrun.models.state import save_as

Build = Callable[[Mapping[str, Head]], Network]


class Approximator(nn.Module):
    """Gives a network's outputs their meaning. An actor and a critic may share one network."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        save_as(self, self.network)

    def frozen_copy(self) -> Self:
        """A copy that takes no gradient, such as a target network."""
        twin = copy.deepcopy(self)
        twin.network.weights.requires_grad_(False)
        return twin

    def follow(self, leader: "Approximator", rate: Tensor | float) -> None:
        """Polyak averaging: w += rate * (the leader's w - w), and so too any running statistics."""
        self.network.weights.lerp_(leader.network.weights.detach(), rate)
        for name, own in self.network.statistics.named_buffers():
            own.flatten(1).lerp_(leader.network.statistics.get_buffer(name).flatten(1), rate)
