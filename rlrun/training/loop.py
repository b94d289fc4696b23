"""Trains one chunk from its first step, or its checkpoints, to its last evaluation."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from time import perf_counter
from typing import cast

import numpy as np
import torch

from rlrun.engine.builders import Stopped
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.summary import Status, Summary
from rlrun.training import checkpoints
from rlrun.training.chunk import Chunk, Device
from rlrun.training.evaluation import Evaluation
from rlrun.training.faults import Fault, bad_weights, find_fault, raised, unexpected
from rlrun.training.member import Member
from rlrun.training.observer import Observer
from rlrun.training.starting import start_routine, start_workers

POLL_SECONDS = 0.1
FLUSH_SECONDS = 3.0


def train(chunk: Chunk, observer: Observer) -> list[Summary]:
    """One summary for each job. A job's failure is recorded in it, not raised."""
    torch.set_num_threads(chunk.threads)
    # Adam's averages of a zero gradient decay into denormal numbers, which many CPUs handle slowly.
    torch.set_flush_denormal(True)
    loop = Loop(chunk, observer)
    try:
        loop.run()
    except Stopped:
        for member in list(loop.living):
            loop.end(member, "interrupted")
    except Exception as error:  # users' envs, networks and trainers can raise anything
        for member in list(loop.living):
            loop.fail(member, unexpected(error, member.steps))
    finally:
        torch.set_flush_denormal(False)
    return [member.summary for member in loop.members.values()]


class Loop:
    def __init__(self, chunk: Chunk, observer: Observer) -> None:
        self.chunk, self.observer = chunk, observer
        self.members = {
            slot: Member(job, chunk.task, slot) for slot, job in chunk.by_slot().items()
        }
        self.living = list(self.members.values())
        self.evaluation = Evaluation(chunk.members(), chunk.task)
        self.started = False
        self.next_tick = self.next_poll = 0.0

    def run(self) -> None:
        with ExitStack() as stack:
            self.start(stack)
            self.attend()
            while self.living:
                self.advance_until_needed()
                self.attend()

    def start(self, stack: ExitStack) -> None:
        saved = {}
        for member in list(self.living):
            with self.guard(member):
                if (member.folder / LATEST).exists():
                    saved[member] = Checkpoint.open(member.folder / LATEST)
                member.open(saved.get(member))
        self.routine, engine = start_routine(
            self.chunk, self.observer.note, self.observer.should_stop
        )
        device = self.routine.runner.device
        self.chunk = replace(self.chunk, engine=engine, device=cast(Device, device))
        stack.callback(self.routine.close)
        stack.callback(self.evaluation.close)
        for slot, member in self.members.items():
            if member not in self.living:
                self.routine.retire(slot)
        for member in list(self.living):
            with self.guard(member):
                member.summary = replace(member.summary, engine=engine, device=device)
                member.writer.log(f"Training from step {member.steps}: {engine}, on {device}")
                if member in saved and not checkpoints.restore(
                    self.routine, member.slot, saved[member]
                ):
                    text = f"{self.chunk.task.id} cannot resume mid-episode, so a new one starts."
                    self.observer.note(text)
                    member.writer.log(text)
        if saved:
            self.routine.upload()
        start_workers(self.routine, self.chunk)
        self.started, self.origin = True, perf_counter()
        self.next_flush = self.origin + FLUSH_SECONDS
        self.next_checkpoint = self.origin + self.chunk.jobs[0].settings.checkpoint.every_seconds

    def advance_until_needed(self) -> None:
        """The hot loop. Rounds can take mere microseconds, so it checks only plain numbers."""
        advance, collector, pool = self.routine.advance, self.routine.collector, self.routine.pool
        errors, next_tick = collector.envs.errors, self.next_tick
        deadline = min(self.next_poll, self.next_checkpoint)
        while True:
            advance()
            if collector.episode_count or collector.ticks >= next_tick:
                return
            if collector.faulty or pool.faulty or errors or perf_counter() >= deadline:
                return

    def attend(self) -> None:
        """Everything that happens between two rounds."""
        routine, collector, now = self.routine, self.routine.collector, perf_counter()
        steps = routine.member_steps.ravel().tolist()
        for member in self.living:
            member.steps = steps[member.slot]
            member.seconds = member.earlier_seconds + now - self.origin
        for slot, step, episode_return, length in routine.take_episodes():
            self.members[slot].add_episode(step, episode_return, length)
        if collector.faulty or routine.pool.faulty or collector.envs.errors:
            collector.faulty = routine.pool.faulty = False
            for member in list(self.living):
                if fault := find_fault(routine, member.slot, member.steps):
                    self.fail(member, fault)
            collector.envs.errors.clear()  # any that remain belong to padding
        for member in self.living:
            if member.steps >= member.next_log:
                member.log_point(routine.pool)
        pause = self.chunk.pause_at
        if due := [m for m in self.living if m.steps >= min(m.next_eval, pause) or m.is_finished()]:
            self.evaluate(due)
            for member in due:
                if member in self.living and member.is_finished():
                    self.finish(member)
                elif member in self.living and member.steps >= pause:
                    with self.guard(member):
                        checkpoints.save_latest(member, routine, self.chunk)
                        self.end(member, "interrupted")
        if now >= self.next_checkpoint:
            self.save_checkpoints()
        if now >= self.next_poll:
            self.poll(now)
        gap = min((min(m.next_event(), pause) - m.steps for m in self.living), default=0)
        self.next_tick = collector.ticks + math.ceil(gap / routine.learner.num_envs)

    def sound(self, members: list[Member]) -> list[Member]:
        """Those whose weights are finite. The others end here, and keep their last checkpoint."""
        self.routine.download()
        for member in members:
            if fault := bad_weights(self.routine, member.slot, member.steps):
                self.fail(member, fault)
        return [member for member in members if member in self.living]

    def evaluate(self, members: list[Member]) -> None:
        started = perf_counter()
        members = self.sound([m for m in members if m.history.evaluated_steps < m.steps])
        outcomes = self.evaluation.play(self.routine.learner, [member.slot for member in members])
        for member in members:
            outcome = outcomes[member.slot]
            if isinstance(outcome, Exception):
                self.fail(member, raised("The evaluation env", outcome, member.steps))
            elif not np.isfinite(outcome).all():
                message = f"An evaluation return is not finite at step {member.steps}."
                self.fail(member, Fault("diverged", f"{message} Check the env's rewards."))
            elif member.log_evaluation(outcome):
                with self.guard(member):
                    checkpoints.save_best(member, self.routine.learner)
        self.origin += perf_counter() - started  # evaluation is not training time

    def save_checkpoints(self) -> None:
        started, settings = perf_counter(), self.chunk.jobs[0].settings.checkpoint
        for member in self.sound([member for member in self.living if member.steps]):
            with self.guard(member):
                checkpoints.save_latest(member, self.routine, self.chunk)
        took = perf_counter() - started
        pause = max(settings.every_seconds, took * (1 / settings.max_time_share - 1))
        self.next_checkpoint = started + took + pause

    def poll(self, now: float) -> None:
        self.next_poll = now + POLL_SECONDS
        for member in self.living:
            self.observer.progress(member.folder, member.steps, member.running_return())
        if self.observer.should_stop():
            self.save_checkpoints()
            raise Stopped
        if now >= self.next_flush:
            self.next_flush = now + FLUSH_SECONDS
            for member in self.living:
                member.writer.flush()
                member.save_summary()

    @contextmanager
    def guard(self, member: Member) -> Iterator[None]:
        """What goes wrong with one member's files is no reason to stop the others."""
        try:
            yield
        except Exception as error:
            self.fail(member, unexpected(error, member.steps))

    def finish(self, member: Member) -> None:
        with self.guard(member):
            member.log_point(self.routine.pool)
            checkpoints.save_latest(member, self.routine, self.chunk)
            if member.settings.log.figures:
                member.add_figures(self.routine.pool.first_deltas[member.slot])
            self.end(member, "finished")

    def fail(self, member: Member, fault: Fault) -> None:
        with suppress(OSError):  # the fault may well be a full disk
            if self.started and member in self.living:
                member.log_point(self.routine.pool)
        with suppress(OSError):
            self.end(member, *fault)

    def end(
        self, member: Member, status: Status, error: str | None = None, details: str = ""
    ) -> None:
        if member in self.living:
            self.living.remove(member)
        if hasattr(self, "routine"):
            self.routine.retire(member.slot)
        member.end(status, error, details)
