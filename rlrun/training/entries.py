"""The steps that an engine runs. Each reads and writes buffers of its own and takes no arguments,
so a compiled graph is only ever given tensors of the shapes that it was built for."""

from dataclasses import fields, replace

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.algos.batch import Batch, Replayed, Rollout
from rlrun.algos.feeds import Replay
from rlrun.algos.trainer import Metrics
from rlrun.engine.runner import Entry
from rlrun.training.learner import Learner
from rlrun.training.storage import Storage
from rlrun.usercode.blame import BrokenRule


def flat_buffer(stored: np.ndarray) -> Tensor:
    """A view of [member, env, slot, ...] as [member, sample, ...]."""
    return nn.Buffer(torch.from_numpy(stored).flatten(1, 2))


def take(rows: Tensor, *samples: Tensor) -> list[Tensor]:
    """Each member's own rows, [member, k], of tensors that are [member, sample, ...]."""
    members = torch.arange(len(rows), device=rows.device).unsqueeze(1)
    return [each[members, rows] for each in samples]


class Act(Entry):
    def __init__(self, learner: Learner) -> None:
        super().__init__()
        grid = (learner.members, learner.num_envs)
        self.learner = learner
        self.obs = nn.Buffer(
            torch.from_numpy(np.zeros((*grid, learner.obs_size), learner.obs_dtype))
        )
        self.noise = nn.Buffer(torch.ones(*grid, *learner.trainer.noise_shape))
        self.action = nn.Buffer(torch.zeros(*grid, learner.actions.size))
        self.env_action = nn.Buffer(torch.zeros_like(self.action))

    def received(self) -> list[Tensor]:
        return [self.obs, self.noise, *self.learner.received()]

    def returned(self) -> list[Tensor]:
        return [self.action, self.env_action]

    @torch.no_grad()
    def forward(self) -> None:
        learner = self.learner
        action = learner.trainer.act(learner.observe(self.obs), self.noise)
        self.action.copy_(action)
        self.env_action.copy_(learner.actions.to_env(action))


class Reporting(Entry):
    """A step that leaves its metrics side by side in `report`. The first call lays that out."""

    report: Tensor

    def __init__(self, learner: Learner, samples: int, padded: bool) -> None:
        super().__init__()
        self.learner, self.padded = learner, padded
        self.valid = nn.Buffer(torch.ones(learner.members, samples, dtype=torch.bool))
        self.widths: dict[str, int] = {}

    def received(self) -> list[Tensor]:
        own = self.named_buffers(recurse=False)
        return [b for name, b in own if name != "report"] + self.learner.received()

    def returned(self) -> list[Tensor]:
        return [self.report] if self.widths else []

    def leave(self, metrics: Metrics) -> None:
        for tag, value in () if self.widths else metrics.items():
            if not isinstance(value, Tensor) or value.shape[:1] != (self.learner.members,):
                raise BrokenRule(1, f"the metric {tag} has no member axis", tensor=value)
        columns = [value.detach().reshape(len(value), -1).float() for value in metrics.values()]
        if not self.widths:
            self.widths = {tag: c.shape[1] for tag, c in zip(metrics, columns, strict=True)}
            self.report = nn.Buffer(torch.cat(columns, 1))
        self.report.copy_(torch.cat(columns, 1))


class RolloutUpdate(Reporting):
    def __init__(self, learner: Learner, storage: Storage, padded: bool = False) -> None:
        super().__init__(learner, storage.reward[0].size, padded)
        self.steps = storage.reward.shape[2]
        flat = map(flat_buffer, storage)
        self.obs, self.action, self.reward, self.next_obs, self.terminated, self.truncated = flat

    def rollout(self) -> Rollout:
        learner = self.learner
        return Rollout(
            valid=self.valid if self.padded else None,
            obs=learner.observe(self.obs),
            action=self.action,
            reward=learner.scale_reward(self.reward),
            next_obs=learner.observe(self.next_obs),
            terminated=self.terminated,
            truncated=self.truncated,
            steps=self.steps,
        )

    def forward(self) -> None:
        self.leave(self.learner.trainer.update(self.rollout()))


class Prepare(RolloutUpdate):
    """Keeps what the trainer's `prepare` returns, in buffers that the first call lays out."""

    samples: Batch | None = None

    def __init__(self, learner: Learner, storage: Storage) -> None:
        super().__init__(learner, storage)
        self.kept = nn.Module()

    @torch.no_grad()
    def forward(self) -> None:
        samples, metrics = self.learner.trainer.prepare(self.rollout())  # type: ignore[operator]
        tensors = sample_tensors(samples)
        if self.samples is None:
            kept = {name: torch.empty(t.shape, dtype=t.dtype) for name, t in tensors.items()}
            self.samples = replace(samples, **kept)
            for name, tensor in kept.items():
                self.kept.register_buffer(f"sample_{name}", tensor)
        for name, tensor in tensors.items():
            getattr(self.samples, name).copy_(tensor)
        self.leave(metrics)


def sample_tensors(samples: Batch) -> dict[str, Tensor]:
    return {f.name: getattr(samples, f.name) for f in fields(samples) if f.name != "valid"}


class MinibatchUpdate(Reporting):
    def __init__(self, prepare: Prepare, batch_size: int, padded: bool) -> None:
        super().__init__(prepare.learner, batch_size, padded)
        self.prepare = prepare
        self.rows = nn.Buffer(torch.zeros(self.valid.shape, dtype=torch.int64))

    def forward(self) -> None:
        samples = self.prepare.samples
        assert samples is not None
        tensors = sample_tensors(samples)
        chosen = dict(zip(tensors, take(self.rows, *tensors.values()), strict=True))
        batch = replace(samples, valid=self.valid if self.padded else None, **chosen)
        self.leave(self.learner.trainer.update(batch))


class ReplaySample(nn.Module):
    """The raw transitions of one gradient step. The loop picks them, and copies out all but
    their observations and actions, which an update reads straight from the replay buffer."""

    def __init__(self, learner: Learner, storage: Storage, feed: Replay) -> None:
        super().__init__()
        grid = (learner.members, feed.batch_size)
        self.stored = nn.Module()
        for name in ("obs", "action", "next_obs"):
            setattr(self.stored, name, flat_buffer(getattr(storage, name)))
        self.rows = nn.Buffer(torch.zeros(grid, dtype=torch.int64))
        self.last_rows = nn.Buffer(torch.zeros_like(self.rows))
        self.rewards = nn.Buffer(torch.zeros(*grid, feed.n_steps))
        self.span = nn.Buffer(torch.ones(grid))
        self.terminated = nn.Buffer(torch.zeros(grid, dtype=torch.bool))
        self.last_terminated = nn.Buffer(torch.zeros(grid, dtype=torch.bool))


class ReplayUpdate(Reporting):
    def __init__(
        self, learner: Learner, sample: ReplaySample, method: str, noise_shape: tuple[int, ...]
    ) -> None:
        super().__init__(learner, sample.span.shape[1], padded=False)
        self.sample, self.method = sample, method
        self.noise = nn.Buffer(torch.ones(learner.members, *noise_shape))

    def received(self) -> list[Tensor]:
        return [*super().received(), *self.sample.buffers(recurse=False)]

    def forward(self) -> None:
        learner, sample = self.learner, self.sample
        stored = tuple(sample.stored.buffers())
        obs, action, next_obs = take(sample.rows, *stored)
        rewards = learner.scale_reward(sample.rewards.flatten(1)).view_as(sample.rewards)
        next_obs, one_step = learner.observe(next_obs), rewards.shape[-1] == 1
        last_obs = next_obs if one_step else learner.observe(*take(sample.last_rows, stored[-1]))
        batch = Replayed(
            valid=None,
            obs=learner.observe(obs),
            action=action,
            reward=rewards[..., 0],
            next_obs=next_obs,
            terminated=sample.terminated,
            rewards=rewards,
            span=sample.span,
            last_obs=last_obs,
            last_terminated=sample.terminated if one_step else sample.last_terminated,
        )
        if metrics := getattr(learner.trainer, self.method)(batch, self.noise):
            self.leave(metrics)
