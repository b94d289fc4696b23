"""The steps that an engine runs. Each reads and writes buffers of its own and takes no arguments,
so a compiled graph is only ever given tensors of the shapes that it was built for."""

import dataclasses
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.algos.batch import Batch, Replayed, Rollout
from rlrun.algos.trainer import Metrics
from rlrun.engine.runner import Entry
from rlrun.experience.buffer import TransitionBuffer
from rlrun.experience.fields import Field, Quantity
from rlrun.experience.sampling import ReplaySample, take
from rlrun.training.learner import Learner
from rlrun.usercode.blame import BrokenRule

Tensors = dict[str, Tensor]  # by field


class Act(Entry):
    """Has a buffer for each field that the policy reads or produces. For one that it does both
    with, such as a recurrent state, it writes to `next_NAME`."""

    obs: Tensor
    action: Tensor

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        grid = (learner.members, learner.num_envs)
        self.learner = learner

        def add(name: str, field: Field) -> Tensor:
            self.register_buffer(name, tensor := torch.from_numpy(field.zeros(*grid)))
            return tensor

        self.inputs = {
            field.name: add(field.name, field) for field in learner.fields if field.is_input
        }
        self.noise = nn.Buffer(torch.ones(*grid, *learner.trainer.noise_shape))
        self.outputs = {
            field.name: add(f"next_{field.name}" if field.is_input else field.name, field)
            for field in learner.fields
            if field.producer == "policy"
        }
        self.env_action = nn.Buffer(torch.zeros_like(self.action))

    def received(self) -> list[Tensor]:
        return [*self.inputs.values(), self.noise, *self.learner.received()]

    def returned(self) -> list[Tensor]:
        return [*self.outputs.values(), self.env_action]

    @torch.no_grad()
    def forward(self) -> None:
        learner = self.learner
        action = learner.trainer.act(learner.observe(self.obs), self.noise)
        self.action.copy_(action)
        self.env_action.copy_(learner.actions.to_env(action))


class Update(Entry):
    """A step of learning. It writes its metrics side by side into `report`, which the first call
    lays out."""

    report: Tensor

    def __init__(self, learner: Learner, samples: int, padded: bool) -> None:
        super().__init__()
        self.learner, self.padded = learner, padded
        self.valid = nn.Buffer(torch.ones(learner.members, samples, dtype=torch.bool))
        self.widths: dict[str, int] = {}  # of each metric in the report
        self.quantities = {field.name: field.quantity for field in learner.fields}

    def received(self) -> list[Tensor]:
        own = self.named_buffers(recurse=False)
        return [b for name, b in own if name != "report"] + self.learner.received()

    def returned(self) -> list[Tensor]:
        return [self.report] if self.widths else []

    def scaled(self, raw: Tensors) -> Tensors:
        """From stored fields to what a trainer learns from."""
        tensors = dict(raw)
        for name, tensor in raw.items():
            if self.quantities[name] is Quantity.OBSERVATION:
                tensors[name] = self.learner.observe(tensor)
            elif self.quantities[name] is Quantity.REWARD:
                tensors[name] = self.learner.scale_reward(tensor)
        return tensors

    def reported(self, tag: str) -> np.ndarray:
        """A view of one metric's columns of the report."""
        start = sum(list(self.widths.values())[: list(self.widths).index(tag)])
        return self.report.numpy()[:, start : start + self.widths[tag]]

    def counted(self, tag: str) -> np.ndarray:
        """A view of which of those are no padding."""
        valid, shape = self.valid.numpy(), self.reported(tag).shape
        return valid if valid.shape == shape else np.ones(shape, bool)

    def write_report(self, metrics: Metrics) -> None:
        for tag, value in () if self.widths else metrics.items():
            if not isinstance(value, Tensor) or value.shape[:1] != (self.learner.members,):
                raise BrokenRule(1, f"the metric {tag} has no member axis", tensor=value)
        columns = [value.detach().reshape(len(value), -1).float() for value in metrics.values()]
        if not self.widths:
            self.widths = {tag: c.shape[1] for tag, c in zip(metrics, columns, strict=True)}
            self.report = nn.Buffer(torch.cat(columns, 1))
        self.report.copy_(torch.cat(columns, 1))


def _arguments(kind: type[Batch] | Batch, tensors: Tensors) -> dict[str, Any]:
    """For a batch of that class. A tensor that it has no attribute for goes among its extras."""
    known = kind.__dataclass_fields__
    if tensors.keys() <= known.keys():
        return tensors
    extras = {name: tensor for name, tensor in tensors.items() if name not in known}
    return {name: tensor for name, tensor in tensors.items() if name in known} | {"extras": extras}


class RolloutUpdate(Update):
    def __init__(self, learner: Learner, buffer: TransitionBuffer, padded: bool = False) -> None:
        super().__init__(learner, buffer.num_envs * buffer.capacity, padded)
        self.steps = buffer.capacity
        self.stored = {name: buffer.samples(name) for name in buffer.arrays}
        for name, tensor in self.stored.items():
            self.register_buffer(name, tensor)

    def rollout(self) -> Rollout:
        arguments = _arguments(Rollout, self.scaled(self.stored))
        return Rollout(valid=self.valid if self.padded else None, steps=self.steps, **arguments)

    def forward(self) -> None:
        self.write_report(self.learner.trainer.update(self.rollout()))


class Prepare(RolloutUpdate):
    """Keeps the samples that the trainer's `prepare` returns, and the rollout's extras, in buffers
    that the first call lays out."""

    samples: Batch | None = None

    def __init__(self, learner: Learner, buffer: TransitionBuffer) -> None:
        super().__init__(learner, buffer)
        self.prepared: Tensors = {}
        self.kept = nn.Module()

    @torch.no_grad()
    def forward(self) -> None:
        rollout = self.rollout()
        samples, metrics = self.learner.trainer.prepare(rollout)  # type: ignore[operator]
        own = {each.name: getattr(samples, each.name) for each in dataclasses.fields(samples)}
        del own["valid"]
        tensors = {**rollout.extras, **own.pop("extras", {}), **own}
        if self.samples is None:
            for name, tensor in tensors.items():
                self.prepared[name] = torch.empty(tensor.shape, dtype=tensor.dtype)
                self.kept.register_buffer(f"sample_{name}", self.prepared[name])
            self.samples = dataclasses.replace(samples, **_arguments(samples, self.prepared))
        for name, tensor in tensors.items():
            self.prepared[name].copy_(tensor)
        self.write_report(metrics)


class MinibatchUpdate(Update):
    def __init__(self, prepare: Prepare, batch_size: int, padded: bool) -> None:
        super().__init__(prepare.learner, batch_size, padded)
        self.prepare = prepare
        self.rows = nn.Buffer(torch.zeros(self.valid.shape, dtype=torch.int64))

    def forward(self) -> None:
        samples = self.prepare.samples
        assert samples is not None
        chosen = _arguments(samples, take(self.rows, self.prepare.prepared))
        batch = dataclasses.replace(samples, valid=self.valid if self.padded else None, **chosen)
        self.write_report(self.learner.trainer.update(batch))


class ReplayUpdate(Update):
    def __init__(
        self, learner: Learner, sample: ReplaySample, method: str, noise_shape: tuple[int, ...]
    ) -> None:
        super().__init__(learner, sample.span.shape[1], padded=False)
        self.sample, self.method = sample, method
        self.noise = nn.Buffer(torch.ones(learner.members, *noise_shape))
        self.stored = dict(sample.stored.named_buffers())
        self.stored_next = {n: t for n, t in self.stored.items() if n.startswith("next_")}

    def received(self) -> list[Tensor]:
        return [*super().received(), *self.sample.buffers(recurse=False)]

    def forward(self) -> None:
        learner, sample = self.learner, self.sample
        first = self.scaled(take(sample.rows, self.stored))
        rewards = learner.scale_reward(sample.rewards.flatten(1)).view_as(sample.rewards)
        one_step = rewards.shape[-1] == 1
        last = first if one_step else self.scaled(take(sample.last_rows, self.stored_next))
        arrivals = {name.replace("next_", "last_", 1): last[name] for name in self.stored_next}
        batch = Replayed(
            valid=None,
            reward=rewards[..., 0],
            terminated=sample.terminated,
            rewards=rewards,
            span=sample.span,
            last_terminated=sample.terminated if one_step else sample.last_terminated,
            **_arguments(Replayed, first | arrivals),
        )
        if metrics := getattr(learner.trainer, self.method)(batch, self.noise):
            self.write_report(metrics)
