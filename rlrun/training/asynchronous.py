"""A3C's worker processes. The run's own process is one of the workers, and keeps the records."""

import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from rlrun.algos.feeds import AsyncRollouts
from rlrun.experience.collector import Episode
from rlrun.experience.streams import Purpose, spawn_seeds
from rlrun.system.children import Child, ChildDied, close_all
from rlrun.system.processes import training_context
from rlrun.training.learner import Learner
from rlrun.training.routines import RolloutRoutine, StartWorker

REPORT_STEPS = 256  # a worker runs at most two reports ahead of the step count


class Report(NamedTuple):
    steps: int
    episodes: list[Episode]
    sums: np.ndarray
    buckets: np.ndarray
    not_finite: int  # the `Quantity` that was not, or 0
    error: str | None


class AsyncRoutine(RolloutRoutine):
    shares_weights = True

    def __init__(self, learner: Learner, feed: AsyncRollouts) -> None:
        super().__init__(learner, feed.steps)
        self.workers = feed.workers
        self.rounds_per_report = max(1, REPORT_STEPS // (feed.steps * learner.num_envs))
        self.rounds = 0
        self.children: list[Child] = []
        self.reported: list[Episode] = []

    def shared_tensors(self) -> list[Tensor]:
        """Master weights and optimizer statistics, which all workers write; and the progress and
        the normalisation, which the first one writes."""
        learner = self.learner
        tensors = [learner.clock.steps_before_rollout]
        for optimizer in learner.trainer.optimizers():
            tensors += [optimizer.weights, *optimizer.rule.buffers()]
        for moments in filter(None, (learner.obs_moments, learner.return_moments)):
            tensors += [moments.center, moments.scale]
        return tensors

    def share(self, shared: Sequence[Tensor] | None) -> None:
        """Put this process's tensors into shared memory, or else adopt another's."""
        for index, tensor in enumerate(self.shared_tensors()):
            tensor.data = tensor.share_memory_() if shared is None else shared[index]
        for optimizer in self.learner.trainer.optimizers():
            optimizer.fetch_master_copy()

    def start_workers(self, start: StartWorker, seed: int) -> None:
        """Each resume gives them new seeds."""
        if not self.alive.any():
            return
        seed += int(self.member_steps[0, 0]) << 32
        for own_seed in spawn_seeds(seed, Purpose.WORKERS, self.workers - 1):
            arguments = (start, own_seed, self.shared_tensors())
            self.children.append(Child(_work, *arguments, context=training_context()))
        for child in self.children:  # so that none has a head start
            self.receive(child)

    def advance(self) -> None:
        super().advance()
        self.rounds += 1
        if self.rounds % self.rounds_per_report == 0:
            for child in self.children:
                while self.receive(child, wait=False):
                    pass

    def receive(self, child: Child, wait: bool = True) -> bool:
        """Count a worker's report as this process's own work. Returns whether there was one, from
        a worker that goes on."""
        collector = self.collector
        try:
            if not (wait or child.has_message()):
                return False
            report: Report = child.receive()
        except ChildDied:
            collector.envs.errors[0] = RuntimeError("a worker process died")
            return False
        if report.error is None:
            child.send(True)
        self.reported += collector.take_episodes()
        self.member_steps += report.steps
        collector.steps_per_env += report.steps // self.learner.num_envs
        step = int(self.member_steps[0, 0])
        self.reported += [(0, step, total, length) for _, _, total, length in report.episodes]
        self.metrics.merge(report.sums, report.buckets)
        if report.not_finite:
            collector.not_finite[0], collector.faulty = report.not_finite, True
        if report.error:
            collector.envs.errors[0] = RuntimeError(f"in a worker process: {report.error}")
        return report.error is None

    def take_episodes(self) -> list[Episode]:
        reported, self.reported = self.reported, []
        return reported + super().take_episodes()

    def work(self, rounds: int) -> Report:
        """In a worker process: train for a while, and say what happened."""
        collector, episodes = self.collector, []
        collector.obs_moments = collector.return_moments = None
        self.member_steps[...] = 0
        for _ in range(rounds):
            self.collect()
            self.learn()
            episodes += collector.take_episodes()
        error = collector.envs.errors.get(0)
        text = traceback.format_exception_only(error)[0].strip() if error else None
        steps, not_finite = int(self.member_steps[0, 0]), int(collector.not_finite[0])
        report = Report(
            steps, episodes, self.metrics.sums.copy(), self.metrics.buckets.copy(), not_finite, text
        )
        self.metrics.clear(0)
        return report

    def close(self) -> None:
        close_all(self.children)
        super().close()


def _work(pipe: Connection, start: StartWorker, seed: int, shared: Sequence[Tensor]) -> None:
    torch.set_num_threads(1)
    routine = cast(AsyncRoutine, start(seed, shared))
    with suppress(EOFError, OSError):
        report = routine.work(rounds=0)
        while True:
            pipe.send(report)
            report = routine.work(routine.rounds_per_report)
            if pipe.recv() is None:
                break
    routine.close()
