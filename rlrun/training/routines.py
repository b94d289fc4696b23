"""Carries out each kind of feed: when to step the envs, and when to update on what."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from torch import Tensor

from rlrun.algos.feeds import Minibatches
from rlrun.engine.runner import Entry, Runner
from rlrun.envs.interface import Envs
from rlrun.experience.buffer import TransitionBuffer
from rlrun.experience.collector import BehaviorPolicy, Collector, Episode
from rlrun.experience.normalization import Normalizers
from rlrun.experience.sampling import MinibatchSampler
from rlrun.experience.streams import Noise
from rlrun.training.entries import Act, MinibatchUpdate, Prepare, RolloutUpdate, Update
from rlrun.training.first_deltas import FirstDeltas
from rlrun.training.learner import Learner
from rlrun.training.metrics import MetricWindow
from rlrun.usercode.blame import no_exit

# In a worker process: a started routine with that seed, on those shared tensors.
StartWorker = Callable[[int, Sequence[Tensor]], "Routine"]


class Routine:
    """Collects `steps` steps of every env, then learns. One `advance` is one such round."""

    workers = 1  # processes that train at once, this one included
    shares_weights = False  # with other processes, which needs them in the CPU's memory

    def __init__(self, learner: Learner, steps: int, capacity: int) -> None:
        """`capacity` is how many steps of each env the buffer holds."""
        self.learner, self.steps = learner, steps
        self.buffer = TransitionBuffer(learner.fields, learner.members, learner.num_envs, capacity)
        self.act = Act(learner)
        self.updates: dict[str, Update] = {}
        self.calls_per_round: dict[str, float] = {"act": steps}

    def entries(self) -> dict[str, Entry]:
        return {"act": self.act, **self.updates}

    def tags(self) -> list[str]:
        """Of the metrics, which a dry run finds."""
        return [tag for entry in self.updates.values() for tag in entry.widths]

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

    def share(self, shared: Sequence[Tensor] | None) -> None:
        """Before an engine takes the entries: adopt another process's tensors, or else make this
        one's fit to be shared. Only a routine that `shares_weights` has any."""

    def start(self, runner: Runner, envs: Envs, seeds: Sequence[int]) -> None:
        self.runner, calls = runner, runner.calls
        self.alive = np.ones(self.learner.members, bool)
        self.learning = self.alive.copy()  # alive, and not sitting out the rest of a round
        self.metrics = MetricWindow(self.tags(), self.learning)
        self.run = {name: self.metrics.after(e, calls[name]) for name, e in self.updates.items()}
        self.first_deltas = FirstDeltas(self.alive, self.learning)
        for name, entry in self.updates.items():
            self.first_deltas.watch(self.run, name, entry)
        self.collector = self._collector(envs)
        self.member_steps = self.learner.clock.steps.numpy()
        self.steps_before_rollout = self.learner.clock.steps_before_rollout.numpy()

    def _collector(self, envs: Envs) -> Collector:
        learner, act, active = self.learner, self.act, np.ones(envs.reward.shape, bool)
        policy = BehaviorPolicy(
            act=self.runner.calls["act"],
            inputs={name: tensor.numpy() for name, tensor in act.inputs.items()},
            noise=Noise(learner.trainer.noise_kind, act.noise, learner.generators, active),
            outputs={name: tensor.numpy() for name, tensor in act.outputs.items()},
            env_action=act.env_action.numpy(),
        )
        normalizers = Normalizers(learner.obs_moments, learner.return_moments, learner.pixel_scale)
        gamma = learner.trainer.settings.gamma.numpy()
        return Collector(
            envs, policy, self.buffer, normalizers, learner.clock, gamma, active, self.steps
        )

    def start_workers(self, start: StartWorker, seed: int) -> None:
        """Once any checkpoint is loaded: start the `workers` other than this process."""

    def retire(self, member: int) -> None:
        """Its envs, streams and counters stand still from now on."""
        self.alive[member] = self.learning[member] = self.collector.active[member] = False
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
        if collector.return_moments:
            collector.return_moments.publish()
        self.learn()
        if collector.obs_moments:
            collector.obs_moments.publish()

    def collect(self) -> None:
        step = self.collector.step
        for _ in range(self.steps):
            step()

    def learn(self) -> None:
        self.run["update"]()

    def state(self, member: int) -> dict[str, np.ndarray]:
        """Writable views of all that a member carries from one round to the next, but for its envs
        and its noise. The keys are their names in a checkpoint."""
        parts = (self.learner, self.collector, self.metrics, self.first_deltas)
        return {name: view for part in parts for name, view in part.state(member).items()}

    def noises(self) -> dict[str, Noise]:
        """By their names in a checkpoint."""
        return {"act": self.collector.noise}

    def position(self) -> dict[str, int]:
        """The counters that members share, by their names in a checkpoint's header. Members that
        were saved at one position can resume together."""
        return {"ticks": self.collector.steps_per_env}

    def seek(self, position: Mapping[str, int]) -> None:
        self.collector.steps_per_env = position["ticks"]

    def take_episodes(self) -> list[Episode]:
        return self.collector.take_episodes()

    def close(self) -> None:
        self.collector.envs.close()


class RolloutRoutine(Routine):
    def __init__(self, learner: Learner, steps: int, padded: bool = False) -> None:
        super().__init__(learner, steps, capacity=steps)
        self.updates["update"] = RolloutUpdate(learner, self.buffer, padded)
        self.calls_per_round["update"] = 1


class EpisodeRoutine(RolloutRoutine):
    """Each env plays one episode and then waits for the longest."""

    def __init__(self, learner: Learner, time_limit: int) -> None:
        super().__init__(learner, time_limit, padded=True)
        self.valid = self.updates["update"].valid.numpy().reshape(self.buffer["reward"].shape)

    def position(self) -> dict[str, int]:
        return {"ticks": 0}  # every round starts afresh

    def collect(self) -> None:
        collector, active = self.collector, self.collector.active
        active[...] = self.alive[:, np.newaxis]
        self.valid[...] = False
        self.buffer.cursor = 0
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
        super().__init__(learner, feed.steps, capacity=feed.steps)
        self.epochs, self.samples = feed.epochs, feed.steps * learner.num_envs
        self.batch_size = min(feed.batch_size, self.samples)
        prepare = Prepare(learner, self.buffer)
        update = MinibatchUpdate(prepare, self.batch_size, self.samples % self.batch_size != 0)
        self.updates |= {"prepare": prepare, "update": update}
        minibatches = feed.epochs * math.ceil(self.samples / self.batch_size)
        self.calls_per_round |= {"prepare": 1, "update": minibatches}
        self.rows, self.valid = update.rows.numpy(), update.valid.numpy()

    def start(self, runner: Runner, envs: Envs, seeds: Sequence[int]) -> None:
        super().start(runner, envs, seeds)
        active = self.collector.active
        self.sampler = MinibatchSampler(self.samples, self.batch_size, self.epochs, seeds, active)

    def noises(self) -> dict[str, Noise]:
        return super().noises() | {"shuffle": self.sampler.noise}

    def minibatches(self) -> Iterator[None]:
        """Puts each in the update's buffers in turn."""
        for rows, valid in self.sampler:
            self.rows[...], self.valid[...] = rows, valid
            yield

    def learn(self) -> None:
        self.run["prepare"]()
        for _ in self.minibatches():
            self.run["update"]()
