"""Experience replay: uniform draws from the most recent transitions."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from rlrun.algos.feeds import Replay
from rlrun.engine.runner import Runner
from rlrun.envs.interface import Envs
from rlrun.jit import bind, njit
from rlrun.training.entries import ReplaySample, ReplayUpdate
from rlrun.training.learner import Learner
from rlrun.training.routines import Routine
from rlrun.training.streams import Noise, Purpose, spawn_generators

PURPOSES = {"update": Purpose.UPDATE, "delayed_update": Purpose.DELAYED_UPDATE}


class ReplayRoutine(Routine):
    def __init__(self, learner: Learner, feed: Replay) -> None:
        super().__init__(learner, feed.steps, slots=math.ceil(feed.buffer_size / learner.num_envs))
        self.feed = feed
        self.sample = ReplaySample(learner, self.storage, feed)
        self.updates["update"] = ReplayUpdate(learner, self.sample, "update", feed.noise_shape)
        self.calls_per_round["update"] = feed.gradient_steps
        if feed.delay:
            delayed = ReplayUpdate(learner, self.sample, "delayed_update", feed.delayed_noise_shape)
            self.updates["delayed_update"] = delayed
            self.calls_per_round["delayed_update"] = feed.gradient_steps / feed.delay
        self.gradient_steps = 0

    def start(self, runner: Runner, envs: Envs, seeds: Sequence[int]) -> None:
        super().start(runner, envs, seeds)
        active, sample = self.collector.active, self.sample
        places = torch.zeros(sample.span.shape, dtype=torch.float64)
        self.places = Noise("uniform", places, spawn_generators(seeds, Purpose.SAMPLING), active)
        self.noise = {
            name: Noise("normal", entry.noise, spawn_generators(seeds, PURPOSES[name]), active)
            for name, entry in self.updates.items()
            if isinstance(entry, ReplayUpdate) and entry.noise.numel()
        }
        stored = (self.storage.reward, self.storage.terminated, self.storage.truncated)
        first = (sample.rows, sample.rewards, sample.terminated)
        outputs = (*first, sample.span, sample.last_rows, sample.last_terminated)
        arrays = (self.places.out, *stored, *(output.numpy() for output in outputs))
        self._pick = bind(_pick, *arrays, integers=2)
        self.stored = list(sample.stored.buffers())

    def state(self, member: int) -> dict[str, np.ndarray]:
        filled = min(self.collector.ticks, self.collector.slots)
        stored = self.storage._asdict().items()
        return super().state(member) | {f"replay.{n}": a[member, :, :filled] for n, a in stored}

    def noises(self) -> dict[str, Noise]:
        return super().noises() | {"places": self.places} | self.noise

    def position(self) -> dict[str, int]:
        return super().position() | {"gradient_steps": self.gradient_steps}

    def seek(self, position: Mapping[str, int]) -> None:
        super().seek(position)
        self.collector.slot = position["ticks"] % self.collector.slots
        self.gradient_steps = position["gradient_steps"]

    def learn(self) -> None:
        collector, feed = self.collector, self.feed
        self.runner.upload(self.stored, self.newest_rows)
        if collector.ticks * self.learner.num_envs < feed.warmup_steps:
            return
        for _ in range(feed.gradient_steps):
            self.places.draw()
            self._pick(min(collector.ticks, collector.slots), collector.slot)
            self.call("update")
            self.gradient_steps += 1
            if feed.delay and self.gradient_steps % feed.delay == 0:
                self.call("delayed_update")

    def newest_rows(self) -> np.ndarray:
        """Those of the replay buffer that the last round wrote."""
        collector = self.collector
        slots = (collector.slot - 1 - np.arange(min(self.steps, collector.slots))) % collector.slots
        return np.add.outer(np.arange(self.learner.num_envs) * collector.slots, slots).ravel()

    def call(self, name: str) -> None:
        if name in self.noise:
            self.noise[name].draw()
        self.run[name]()


@njit(cache=True)
def _pick(
    places: np.ndarray,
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
    next_slot: int,
) -> None:
    """Find the transitions that `places`, in [0, 1), point at. Each one's view ahead stops at
    the end of its episode and at the newest step, behind which lies the oldest."""
    num_envs, slots = stored_reward.shape[1], stored_reward.shape[2]
    for m in range(places.shape[0]):
        for b in range(places.shape[1]):
            place = int(places[m, b] * filled * num_envs)
            e, slot = place % num_envs, place // num_envs % slots
            rows[m, b] = e * slots + slot
            terminated[m, b] = stored_terminated[m, e, slot]
            rewards[m, b, 0] = stored_reward[m, e, slot]
            if rewards.shape[2] == 1:
                continue
            span[m, b] = 1
            for k in range(1, rewards.shape[2]):
                ended = stored_terminated[m, e, slot] or stored_truncated[m, e, slot]
                if ended or (slot + 1) % slots == next_slot:
                    rewards[m, b, k] = 0
                else:
                    slot = (slot + 1) % slots
                    rewards[m, b, k] = stored_reward[m, e, slot]
                    span[m, b] += 1
            last_rows[m, b] = e * slots + slot
            last_terminated[m, b] = stored_terminated[m, e, slot]
