"""Builds a trainer's networks and optimizers as the config describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from rlrun.envs.interface import EnvSpec
from rlrun.models.actions import Choices, Controls, describe_actions
from rlrun.models.critics import VALUE_HEAD, ActionValue, ActionValues, DuelingActionValues
from rlrun.models.members import Clock, per_member
from rlrun.models.network import Head, Layout, Network, Weights
from rlrun.models.optimizers import Optimizer
from rlrun.settings import RunSettings


class Parts:
    """Networks draw their first weights from each member's generator, in the order asked for."""

    def __init__(self, members: Sequence[RunSettings], spec: EnvSpec) -> None:
        first = members[0]
        self.members, self.num_envs = len(members), first.env.num_envs
        self.network_settings = first.network
        self.actions = describe_actions(spec.action_space)
        self.clock = Clock(self.members, self.num_envs, first.total_steps)
        self.generators = [torch.Generator().manual_seed(member.seed) for member in members]
        self._layout = Layout(first.network, spec.obs_shape, first.precision == "bf16", heads={})
        self._critic_layout = replace(self._layout, is_critic=True)
        self._optimizers = [member.optimizer for member in members]

    @property
    def choices(self) -> Choices:
        assert isinstance(self.actions, Choices)
        return self.actions

    @property
    def controls(self) -> Controls:
        assert isinstance(self.actions, Controls)
        return self.actions

    def network(self, heads: Mapping[str, Head]) -> Network:
        """With the layers `network.hidden`."""
        return Network(replace(self._layout, heads=heads), self.generators)

    def critic_network(self, heads: Mapping[str, Head]) -> Network:
        """With the layers `network.critic_hidden`, as the two kinds of Q below have."""
        return Network(replace(self._critic_layout, heads=heads), self.generators)

    def action_value(self, copies: int, batch_norm: bool = False) -> ActionValue:
        size = self.controls.size
        layout = replace(self._critic_layout, heads=VALUE_HEAD, action_size=size, copies=copies)
        return ActionValue(Network(replace(layout, batch_norm=batch_norm), self.generators))

    def action_values(self) -> ActionValues:
        heads = {"q": Head(self.choices.counts[0])}
        if not self.network_settings.dueling:
            return ActionValues(self.critic_network(heads))
        layout = replace(self._critic_layout, heads=VALUE_HEAD | heads, branched=True)
        return DuelingActionValues(Network(layout, self.generators))

    def optimizer(self, trained: Weights) -> Optimizer:
        """At the rate `optimizer.lr`."""
        lr = per_member(settings.lr for settings in self._optimizers)
        return Optimizer(trained, self._optimizers, lr, self.clock)

    def critic_optimizer(self, trained: Weights) -> Optimizer:
        """At the rate `optimizer.critic_lr`."""
        lr = per_member(settings.critic_lr for settings in self._optimizers)
        return Optimizer(trained, self._optimizers, lr, self.clock)
