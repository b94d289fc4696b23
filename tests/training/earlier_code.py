"""Users' code as written for release 0.2.0, which made the runs in releases/0.2.0/variants/."""

import torch
from torch import nn

from rlrun.algos.a2c import A2C
from rlrun.models.critics import VALUE_HEAD, StateValue
from rlrun.models.network import Weights


class Encoder(nn.Linear):
    def __init__(self, obs_shape):
        super().__init__(obs_shape[0], 3)


class Holder(nn.Module):
    def __init__(self, members):
        super().__init__()
        self.weights = nn.Buffer(torch.zeros(members, 2))


class Hoarder(A2C):
    """Keeps state in each way that the manual allows, under names that look like rlrun's own."""

    def __init__(self, settings, parts):
        super().__init__(settings, parts)
        self.weights = nn.Buffer(torch.zeros(parts.members, 1))
        self.rule = Holder(parts.members)
        self.bare = parts.network(VALUE_HEAD)
        self.old_critics = nn.ModuleList([self.critic.frozen_copy()])
        network = parts.network(VALUE_HEAD)
        self.first_holder, self.second = parts.optimizer(network), StateValue(network)
        self.only_holder = parts.optimizer(Weights(torch.ones(parts.members, 3)))

    def update(self, batch):
        self.weights.add_(1)
        self.rule.weights.add_(2)
        self.first_holder.descend(batch.mean(self.second(batch.obs)))
        self.only_holder.descend(self.only_holder.trained.weights.square().sum(1))
        return super().update(batch)
