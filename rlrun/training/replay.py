"""Experience replay: uniform draws from the most recent transitions."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from rlrun.algos.feeds import Replay
from rlrun.engine.runner import Runner
from rlrun.envs.interface import Envs
from rlrun.experience.sampling import ReplaySample, ReplaySampler
from rlrun.experience.streams import Noise, Purpose, spawn_generators
from rlrun.training.entries import ReplayUpdate
from rlrun.training.learner import Learner
from rlrun.training.routines import Routine

PURPOSES = {"update": Purpose.UPDATE, "delayed_update": Purpose.DELAYED_UPDATE}


class ReplayRoutine(Routine):
    def __init__(self, learner: Learner, feed: Replay) -> None:
        super().__init__(learner, feed.steps, math.ceil(feed.buffer_size / learner.num_envs))
        self.feed = feed
        self.sample = ReplaySample(self.buffer, feed.batch_size, feed.n_steps)
        self.updates["update"] = ReplayUpdate(learner, self.sample, "update", feed.noise_shape)
        self.calls_per_round["update"] = feed.gradient_steps
        if feed.delay:
            delayed = ReplayUpdate(learner, self.sample, "delayed_update", feed.delayed_noise_shape)
            self.updates["delayed_update"] = delayed
            self.calls_per_round["delayed_update"] = feed.gradient_steps / feed.delay
        self.gradient_steps = 0

    def start(self, runner: Runner, envs: Envs, seeds: Sequence[int]) -> None:
        super().start(runner, envs, seeds)
        active = self.collector.active
        self.sampler = ReplaySampler(self.buffer, self.sample, seeds, active)
        self.noise = {
            name: Noise("normal", entry.noise, spawn_generators(seeds, PURPOSES[name]), active)
            for name, entry in self.updates.items()
            if isinstance(entry, ReplayUpdate) and entry.noise.numel()
        }
        self.stored = list(self.sample.stored.buffers())
        self.newest_rows = partial(self.buffer.newest_rows, self.steps)

    def state(self, member: int) -> dict[str, np.ndarray]:
        filled = min(self.collector.steps_per_env, self.buffer.capacity)
        stored = self.buffer.arrays.items()
        return super().state(member) | {f"replay.{n}": a[member, :, :filled] for n, a in stored}

    def noises(self) -> dict[str, Noise]:
        return super().noises() | {"places": self.sampler.noise} | self.noise

    def position(self) -> dict[str, int]:
        return super().position() | {"gradient_steps": self.gradient_steps}

    def seek(self, position: Mapping[str, int]) -> None:
        super().seek(position)
        self.buffer.cursor = self.collector.steps_per_env % self.buffer.capacity
        self.gradient_steps = position["gradient_steps"]

    def learn(self) -> None:
        feed, steps_per_env = self.feed, self.collector.steps_per_env
        self.runner.upload(self.stored, self.newest_rows)
        if steps_per_env * self.learner.num_envs < feed.warmup_steps:
            return
        filled = min(steps_per_env, self.buffer.capacity)
        for _ in range(feed.gradient_steps):
            self.sampler.draw(filled)
            self.call("update")
            self.gradient_steps += 1
            if feed.delay and self.gradient_steps % feed.delay == 0:
                self.call("delayed_update")

    def call(self, name: str) -> None:
        if name in self.noise:
            self.noise[name].draw()
        self.run[name]()
