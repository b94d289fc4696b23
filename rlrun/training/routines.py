"""Carries out each kind of feed: when to step the envs, and when to update on what."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from rlrun.algos.feeds import Minibatches
from rlrun.engine.runner import Entry, Runner
from rlrun.envs.interface import Envs
from rlrun.training.collection import Collector, Episode
from rlrun.training.entries import Act, MinibatchUpdate, Prepare, Reporting, RolloutUpdate
from rlrun.training.learner import Learner
from rlrun.training.pooling import Pool
from rlrun.training.storage import Storage
from rlrun.training.streams import Noise, Purpose, spawn_generators
from rlrun.usercode.blame import no_exit


class Routine:
    """Collects `steps` steps of every env, then learns. One `advance` is one such round."""

    def __init__(self, learner: Learner, steps: int, slots: int) -> None:
        self.learner, self.steps = learner, steps
        self.storage = Storage.allocate(learner, slots)
        self.act = Act(learner)
        self.updates: dict[str, Reporting] = {}
        self.calls_per_round: dict[str, float] = {"act": steps}

    def entries(self) -> dict[str, Entry]:
        return {"act": self.act, **self.updates}

    def dry_run(self) -> None:
        """Run each entry once, so that it lays out its buffers, and undo what that learnt."""
        with self.undoing():
            for entry in self.entries().values():
                entry()

    @contextmanager
    def undoing(self) -> Iterator[None]:
        before = [(buffer, buffer.detach().clone()) for buffer in self.learner.buffers()]
        with no_exit():
            yield
        for buffer, value in before:
            buffer.detach().copy_(value)

    def start(self, runner: Runner, envs: Envs, seeds: Sequence[int]) -> None:
        self.runner, calls = runner, runner.calls
        self.alive = np.ones(self.learner.members, bool)
        self.pool = Pool(self.updates.values(), self.alive)
        self.run = {name: self.pool.after(e, calls[name]) for name, e in self.updates.items()}
        self.collector = Collector(self.act, calls["act"], envs, self.storage, self.steps)
        self.member_steps = self.learner.clock.steps.numpy()
        self.steps_before_rollout = self.learner.clock.steps_before_rollout.numpy()

    def retire(self, member: int) -> None:
        """Its envs, streams and counters stand still from now on."""
        self.alive[member] = self.collector.active[member] = False
        self.runner.retire(member)

    def download(self) -> None:
        """Before what the members have learnt is read from outside the entries."""
        self.runner.download(self.learner.learnt())

    def upload(self) -> None:
        """After their state was written from outside the entries."""
        self.runner.upload(
            {id(b): b for e in self.entries().values() for b in e.buffers()}.values()
        )

    def advance(self) -> None:
        collector = self.collector
        self.steps_before_rollout[...] = self.member_steps
        self.collect()
        if collector.return_tracker:
            collector.return_tracker.publish()
        self.learn()
        if collector.obs_tracker:
            collector.obs_tracker.publish()

    def collect(self) -> None:
        step = self.collector.step
        for _ in range(self.steps):
            step()

    def learn(self) -> None:
        self.run["update"]()

    def state(self, member: int) -> dict[str, np.ndarray]:
        """Writable views of all that a member carries from one round to the next, but for its envs
        and its noise."""
        return self.learner.state(member) | self.collector.state(member) | self.pool.state(member)

    def noises(self) -> dict[str, Noise]:
        return {"act": self.collector.noise}

    def position(self) -> dict[str, int]:
        """The counters that members share. Those saved at one position can resume together."""
        return {"ticks": self.collector.ticks}

    def seek(self, position: Mapping[str, int]) -> None:
        self.collector.ticks = position["ticks"]

    def take_episodes(self) -> list[Episode]:
        return self.collector.take_episodes()

    def close(self) -> None:
        self.collector.envs.close()


class RolloutRoutine(Routine):
    def __init__(self, learner: Learner, steps: int, padded: bool = False) -> None:
        super().__init__(learner, steps, slots=steps)
        self.updates["update"] = RolloutUpdate(learner, self.storage, padded)
        self.calls_per_round["update"] = 1


class EpisodeRoutine(RolloutRoutine):
    """Each env plays one episode and then waits for the longest."""

    def __init__(self, learner: Learner, time_limit: int) -> None:
        super().__init__(learner, time_limit, padded=True)
        self.valid = self.updates["update"].valid.numpy().reshape(self.storage.reward.shape)

    def position(self) -> dict[str, int]:
        return {"ticks": 0}  # every round starts afresh

    def collect(self) -> None:
        collector, active = self.collector, self.collector.active
        active[...] = self.alive[:, np.newaxis]
        self.valid[...] = False
        collector.slot = 0
        # What a member leaves of a block is dropped, so its noise ignores how long it waited.
        collector.noise.new_block()
        for step in range(1, self.steps + 1):
            ended = collector.episode_count
            collector.step()
            if collector.episode_count > ended:
                finished = active & (collector.episode_steps == 0)
                self.valid[finished, :step] = True
                active &= ~finished
                if not active.any():
                    break


class MinibatchRoutine(Routine):
    def __init__(self, learner: Learner, feed: Minibatches) -> None:
        super().__init__(learner, feed.steps, slots=feed.steps)
        members, self.samples = learner.members, feed.steps * learner.num_envs
        batch_size = min(feed.batch_size, self.samples)
        parts = math.ceil(self.samples / batch_size)
        prepare = Prepare(learner, self.storage)
        # The last minibatch of an epoch is filled up with padding, so that no sample is dropped.
        update = MinibatchUpdate(prepare, batch_size, padded=self.samples % batch_size != 0)
        self.updates |= {"prepare": prepare, "update": update}
        self.calls_per_round |= {"prepare": 1, "update": feed.epochs * parts}

        self.keys = torch.zeros(members, feed.epochs, self.samples)
        self.order = np.zeros((members, feed.epochs, parts * batch_size), np.int64)
        real = (np.arange(parts * batch_size) < self.samples).reshape(parts, batch_size)
        rows = self.order.reshape(members, -1, batch_size)
        self.minibatches = [(rows[:, i], real[i % parts]) for i in range(feed.epochs * parts)]
        self.rows, self.valid = update.rows.numpy(), update.valid.numpy()

    def start(self, runner: Runner, envs: Envs, seeds: Sequence[int]) -> None:
        super().start(runner, envs, seeds)
        generators = spawn_generators(seeds, Purpose.SAMPLING)
        self.shuffle = Noise("uniform", self.keys, generators, self.collector.active)

    def noises(self) -> dict[str, Noise]:
        return super().noises() | {"shuffle": self.shuffle}

    def learn(self) -> None:
        self.run["prepare"]()
        self.shuffle.draw()
        self.order[..., : self.samples] = self.shuffle.out.argsort()
        update = self.run["update"]
        for rows, valid in self.minibatches:
            self.rows[...], self.valid[...] = rows, valid
            update()
