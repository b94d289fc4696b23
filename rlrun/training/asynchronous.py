"""A3C's worker processes. The run's own process is one of the workers, and keeps the records."""

import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlrun.algos.feeds import AsyncRollouts
from rlrun.system.processes import (
    CONTEXT,
    exit_with_parent,
    leave_signals_to_parent,
    training_context,
)
from rlrun.training.collection import Episode
from rlrun.training.learner import Learner
from rlrun.training.routines import RolloutRoutine

REPORT_STEPS = 256  # a worker runs at most two reports ahead of the step count
CLOSE_SECONDS = 5.0

StartWorker = Callable[[Sequence[Tensor]], "AsyncRoutine"]


class Report(NamedTuple):
    steps: int
    episodes: list[Episode]
    sums: np.ndarray
    buckets: np.ndarray
    fault: int
    error: str | None


class AsyncRoutine(RolloutRoutine):
    def __init__(self, learner: Learner, feed: AsyncRollouts) -> None:
        super().__init__(learner, feed.steps)
        self.feed = feed
        self.rounds_per_report = max(1, REPORT_STEPS // (feed.steps * learner.num_envs))
        self.rounds = 0
        self.workers: list[tuple[Any, Connection]] = []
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

    def start_workers(self, starts: Sequence[StartWorker]) -> None:
        for start in starts:
            pipe, far_end = CONTEXT.Pipe()
            arguments = (far_end, start, self.shared_tensors())
            process = training_context().Process(target=_work, args=arguments)
            process.start()
            far_end.close()
            self.workers.append((process, pipe))
        for _, pipe in self.workers:  # so that none has a head start
            self.receive(pipe)

    def advance(self) -> None:
        super().advance()
        self.rounds += 1
        if self.rounds % self.rounds_per_report == 0:
            for _, pipe in self.workers:
                while pipe.poll() and self.receive(pipe):
                    pass

    def receive(self, pipe: Connection) -> bool:
        """Count a worker's report as this process's own work. Returns whether it goes on."""
        collector = self.collector
        try:
            report: Report = pipe.recv()
            if report.error is None:
                pipe.send_bytes(b"+")
        except (EOFError, OSError):
            collector.envs.errors[0] = RuntimeError("a worker process died")
            return False
        self.reported += collector.take_episodes()
        self.member_steps += report.steps
        collector.ticks += report.steps // self.learner.num_envs
        step = int(self.member_steps[0, 0])
        self.reported += [(0, step, total, length) for _, _, total, length in report.episodes]
        self.pool.merge(report.sums, report.buckets)
        if report.fault:
            collector.fault[0], collector.faulty = report.fault, True
        if report.error:
            collector.envs.errors[0] = RuntimeError(f"in a worker process: {report.error}")
        return report.error is None

    def take_episodes(self) -> list[Episode]:
        reported, self.reported = self.reported, []
        return reported + super().take_episodes()

    def work(self, rounds: int) -> Report:
        """In a worker process: train for a while, and say what happened."""
        collector, episodes = self.collector, []
        collector.obs_tracker = collector.return_tracker = None
        self.member_steps[...] = 0
        for _ in range(rounds):
            self.collect()
            self.learn()
            episodes += collector.take_episodes()
        error = collector.envs.errors.get(0)
        text = traceback.format_exception_only(error)[0].strip() if error else None
        steps, fault = int(self.member_steps[0, 0]), int(collector.fault[0])
        report = Report(
            steps, episodes, self.pool.sums.copy(), self.pool.buckets.copy(), fault, text
        )
        self.pool.clear(0)
        return report

    def close(self) -> None:
        for _, pipe in self.workers:
            with suppress(OSError):
                pipe.send_bytes(b"")
        for process, pipe in self.workers:
            process.join(CLOSE_SECONDS)
            process.kill()
            process.join()
            pipe.close()
        super().close()


def _work(pipe: Connection, start: StartWorker, shared: Sequence[Tensor]) -> None:
    leave_signals_to_parent()
    exit_with_parent()
    torch.set_num_threads(1)
    routine = start(shared)
    with suppress(EOFError, OSError):
        report = routine.work(rounds=0)
        while True:
            pipe.send(report)
            report = routine.work(routine.rounds_per_report)
            if not pipe.recv_bytes():
                break
    routine.close()
