"""Picks the samples of each gradient step: a rollout's minibatches, or draws from replay."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.experience.buffer import TransitionBuffer
from rlrun.experience.fields import episode_ends
from rlrun.experience.streams import Noise, Purpose, spawn_generators
from rlrun.jit import bind, in_place

# The fields that `ReplaySampler` itself reads, to follow an episode for n steps.
N_STEP_FIELDS = ("reward", "terminated", "truncated")


def take(rows: Tensor, samples: dict[str, Tensor]) -> dict[str, Tensor]:
    """Each member's own rows, [member, k], of tensors that are [member, row, ...]."""
    members = torch.arange(len(rows), device=rows.device).unsqueeze(1)
    return {name: tensor[members, rows] for name, tensor in samples.items()}


class MinibatchSampler:
    """Deals out every sample once in each epoch. An epoch's last minibatch is filled up with
    padding, so that no sample is dropped."""

    def __init__(
        self, samples: int, batch_size: int, epochs: int, seeds: Sequence[int], active: np.ndarray
    ) -> None:
        members, parts = len(seeds), math.ceil(samples / batch_size)
        sort_keys = torch.zeros(members, epochs, samples)
        self.noise = Noise("uniform", sort_keys, spawn_generators(seeds, Purpose.SAMPLING), active)
        order = np.zeros((members, epochs, parts * batch_size), np.int64)
        valid = (np.arange(parts * batch_size) < samples).reshape(parts, batch_size)
        rows = order.reshape(members, -1, batch_size)
        self.order = order[..., :samples]
        self.minibatches = [(rows[:, i], valid[i % parts]) for i in range(epochs * parts)]

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Shuffles anew. For each minibatch, its rows, [member, k], and which are real, [k]."""
        self.noise.draw()
        self.order[...] = self.noise.out.argsort()
        return iter(self.minibatches)


class ReplaySample(nn.Module):
    """The raw transitions of one gradient step. The sampler copies out their rewards and endings,
    and an update reads all their other fields straight from the replay buffer."""

    def __init__(self, buffer: TransitionBuffer, batch_size: int, n_steps: int) -> None:
        super().__init__()
        grid = (len(buffer["reward"]), batch_size)
        self.stored = nn.Module()
        for field in buffer.fields:
            if field.name not in N_STEP_FIELDS:
                self.stored.register_buffer(field.name, buffer.samples(field.name))
        self.rows = nn.Buffer(torch.zeros(grid, dtype=torch.int64))
        self.last_rows = nn.Buffer(torch.zeros_like(self.rows))
        self.rewards = nn.Buffer(torch.zeros(*grid, n_steps))
        self.span = nn.Buffer(torch.ones(grid))
        self.terminated = nn.Buffer(torch.zeros(grid, dtype=torch.bool))
        self.last_terminated = nn.Buffer(torch.zeros(grid, dtype=torch.bool))

    def make_up(self, rng: np.random.Generator, member: int, filled_rows: int) -> None:
        """Pick at random for one member, from the buffer's first rows."""
        size, n = self.rewards.shape[1:]
        for rows in (self.rows, self.last_rows):
            rows.numpy()[member] = rng.integers(filled_rows, size=size)
        for flags in (self.terminated, self.last_terminated):
            flags.numpy()[member] = episode_ends(rng, (size,))
        self.span.numpy()[member] = span = rng.integers(1, n + 1, size)
        self.rewards.numpy()[member] = rng.normal(size=(size, n)) * (np.arange(n) < span[:, None])


class ReplaySampler:
    """Refills a `ReplaySample` with uniform draws from what the buffer holds."""

    def __init__(
        self,
        buffer: TransitionBuffer,
        sample: ReplaySample,
        seeds: Sequence[int],
        active: np.ndarray,
    ) -> None:
        self.buffer = buffer
        draws = torch.zeros(sample.span.shape, dtype=torch.float64)
        self.noise = Noise("uniform", draws, spawn_generators(seeds, Purpose.SAMPLING), active)
        first = (sample.rows, sample.rewards, sample.terminated)
        last = (sample.span, sample.last_rows, sample.last_terminated)
        stored = (buffer[name] for name in N_STEP_FIELDS)
        outputs = (tensor.numpy() for tensor in (*first, *last))
        self._pick = bind(_pick, self.noise.out, *stored, *outputs, integers=2)

    def draw(self, filled: int) -> None:
        """`filled` is how many steps of each env the buffer holds."""
        self.noise.draw()
        self._pick(filled, self.buffer.cursor)


@in_place()
def _pick(
    draws: np.ndarray,
    stored_reward: np.ndarray,
    stored_terminated: np.ndarray,
    stored_truncated: np.ndarray,
    rows: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    span: np.ndarray,
    last_rows: np.ndarray,
    last_terminated: np.ndarray,
    filled: int,
    cursor: int,
) -> None:
    """Find the transitions that `draws`, in [0, 1), point at. Each one's view ahead stops at
    the end of its episode and at the newest step, behind which lies the oldest."""
    num_envs, capacity = stored_reward.shape[1], stored_reward.shape[2]
    for m in range(draws.shape[0]):
        for b in range(draws.shape[1]):
            index = int(draws[m, b] * filled * num_envs)
            e, step = index % num_envs, index // num_envs % capacity
            rows[m, b] = e * capacity + step
            terminated[m, b] = stored_terminated[m, e, step]
            rewards[m, b, 0] = stored_reward[m, e, step]
            if rewards.shape[2] == 1:
                continue
            span[m, b] = 1
            for k in range(1, rewards.shape[2]):
                ended = stored_terminated[m, e, step] or stored_truncated[m, e, step]
                if ended or (step + 1) % capacity == cursor:
                    rewards[m, b, k] = 0
                else:
                    step = (step + 1) % capacity
                    rewards[m, b, k] = stored_reward[m, e, step]
                    span[m, b] += 1
            last_rows[m, b] = e * capacity + step
            last_terminated[m, b] = stored_terminated[m, e, step]
