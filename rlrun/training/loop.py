"""Trains one chunk from its first step, or its checkpoints, to its last evaluation."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from time import perf_counter
from typing import cast

import numpy as np
import torch

from rlrun.engine.builders import Stopped
from rlrun.envs.interface import Position
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.summary import Status, Summary
from rlrun.training import checkpoints
from rlrun.training.chunk import Chunk, Device
from rlrun.training.evaluation import evaluate
from rlrun.training.faults import (
    Fault,
    bad_weights,
    evaluation_fault,
    find_fault,
    raised,
    unexpected,
)
from rlrun.training.member import Member
from rlrun.training.observer import Observer
from rlrun.training.saver import Saver
from rlrun.training.starting import start_routine, start_workers
from rlrun.training.watchdog import Hung, watchdog
from rlrun.usercode.seeding import kept_globals

POLL_SECONDS = 0.1
FLUSH_SECONDS = 3.0
EVALUATION_GRACE_SECONDS = 0.5  # a short evaluation is finished even if a stop is asked for


def train(chunk: Chunk, observer: Observer) -> list[Summary]:
    """One summary for each job. A job's failure is recorded in it, not raised."""
    torch.set_num_threads(chunk.threads)
    loop = Loop(chunk, observer)
    # Adam's averages of a zero gradient decay into denormal numbers, which many CPUs handle slowly.
    torch.set_flush_denormal(True)
    stack = ExitStack()
    try:
        if not chunk.spec.is_stock:
            stack.enter_context(kept_globals())
            stack.enter_context(watchdog(observer.should_stop, loop.cut_off))
        loop.start(stack)
        loop.run()
    except Stopped:
        loop.interrupt()
    except Hung:
        loop.cut_off()
    except (Exception, SystemExit) as error:  # users' code can raise anything
        for member in list(loop.living):
            loop.fail(member, unexpected(error, member.steps))
    finally:
        torch.set_flush_denormal(False)
        with suppress(Hung, Exception, SystemExit):  # an env that will not close spoils nothing now
            stack.close()
    return [member.summary for member in loop.members.values()]


class Loop:
    def __init__(self, chunk: Chunk, observer: Observer) -> None:
        self.chunk, self.observer = chunk, observer
        self.members = {
            slot: Member(job, chunk.spec, slot) for slot, job in chunk.by_slot().items()
        }
        self.living = list(self.members.values())
        self.started, self.is_between_rounds = False, True
        self.next_tick = self.next_poll = 0.0

    def run(self) -> None:
        self.attend()
        while self.living:
            self.is_between_rounds = False
            self.advance_until_needed()
            self.attend()

    def start(self, stack: ExitStack) -> None:
        """A resumed job's records are left alone until it is known to go on."""
        saved = {}
        for member in list(self.living):
            with self.guard(member):
                if member.is_resumed:
                    saved[member] = Checkpoint.open(member.folder / LATEST)
                else:
                    member.open(None)
        self.routine, engine = start_routine(
            self.chunk, self.observer.note, self.observer.should_stop
        )
        stack.callback(self.routine.close)
        device = self.routine.runner.device
        self.chunk = replace(self.chunk, engine=engine, device=cast(Device, device))
        self.saver = Saver(self.chunk, self.routine)
        for slot, member in self.members.items():
            if member not in self.living:
                self.routine.retire(slot)
        for member in list(self.living):
            with self.guard(member):
                if member in saved:
                    self.resume(member, saved[member])
            if member in self.living:
                member.describe(self.routine.learner.trainer, engine, device)
                member.writer.log(f"Training from step {member.steps}: {engine}, on {device}")
        if saved:
            self.routine.upload()
        start_workers(self.routine, self.chunk)
        self.started, self.origin = True, perf_counter()
        self.next_flush = self.origin + FLUSH_SECONDS

    def resume(self, member: Member, saved: Checkpoint) -> None:
        errors = self.routine.collector.envs.errors
        reasons = [] if member.slot in errors else self.saver.restore(member.slot, saved)
        if error := errors.pop(member.slot, None):
            self.fail(member, raised("The env", error, saved.header["steps"]))
            return
        member.open(saved)
        if reasons and not member.is_finished():
            member.note_inexact(reasons)
            self.observer.note(f"This resume is not exact: {'; '.join(reasons)}.")

    def advance_until_needed(self) -> None:
        """The hot loop. Rounds can take mere microseconds, so it checks only plain numbers."""
        advance, collector, pool = self.routine.advance, self.routine.collector, self.routine.pool
        errors, next_tick = collector.envs.errors, self.next_tick
        deadline = min(self.next_poll, self.saver.next_due)
        while True:
            advance()
            if collector.episode_count or collector.ticks >= next_tick:
                return
            if collector.faulty or pool.faulty or errors or perf_counter() >= deadline:
                return

    def count(self, now: float) -> None:
        steps = self.routine.member_steps.ravel().tolist()
        for member in self.living:
            member.steps = steps[member.slot]
            member.seconds = member.earlier_seconds + now - self.origin
        for slot, step, episode_return, length in self.routine.take_episodes():
            self.members[slot].add_episode(step, episode_return, length)

    def attend(self) -> None:
        """Everything that happens between two rounds."""
        routine, collector, now = self.routine, self.routine.collector, perf_counter()
        self.is_between_rounds = True
        self.count(now)
        self.check_faults()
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
                        self.saver.save(member)
                        self.end(member, "interrupted")
        if now >= self.saver.next_due:
            self.save_checkpoints(self.living)
        if now >= self.next_poll:
            self.poll(now)
        gap = min((min(m.next_event(), pause) - m.steps for m in self.living), default=0)
        self.next_tick = collector.ticks + math.ceil(gap / routine.learner.num_envs)

    def check_faults(self) -> None:
        routine, collector = self.routine, self.routine.collector
        if collector.faulty or routine.pool.faulty or collector.envs.errors:
            collector.faulty = routine.pool.faulty = False
            for member in list(self.living):
                if fault := find_fault(routine, member.slot, member.steps):
                    self.fail(member, fault)
            collector.envs.errors.clear()  # any that remain belong to padding

    def sound(self, members: list[Member]) -> list[Member]:
        """Those whose weights are finite. The others end here, and keep their last checkpoint."""
        self.routine.download()
        for member in members:
            if fault := bad_weights(self.routine, member.slot, member.steps):
                self.fail(member, fault)
        return [member for member in members if member in self.living]

    def evaluate(self, members: list[Member]) -> None:
        """Whatever happens in an evaluation, the training before it has been saved or still is."""
        members = self.sound([m for m in members if m.history.evaluated_steps < m.steps])
        if not (members and members[0].settings.eval.episodes):
            return
        spec, collector, started = self.chunk.spec, self.routine.collector, perf_counter()
        wrapper_states = {m.slot: self.saver.wrapper_state(m) for m in members}
        # Users' envs train in chunks of one.
        ends = members[0].is_finished() or members[0].steps >= self.chunk.pause_at
        closes = not spec.is_stock and (ends or spec.sharing == "world")
        risky = closes or (not spec.is_stock and self.saver.can_afford())
        self.save_checkpoints([m for m in members if risky or m.is_finished()])
        if closes:
            collector.envs.close()
        outcomes = self.play({m.slot: wrapper_states[m.slot] for m in members if m in self.living})
        for slot, outcome in outcomes.items():
            self.record(self.members[slot], outcome, wrapper_states[slot])
        may_be_disturbed = spec.sharing == "unknown" and self.routine.learner.num_envs == 1
        if not spec.is_stock and self.living and not ends and (closes or may_be_disturbed):
            collector.envs.reset()
            slot, position = members[0].slot, self.saver.env_state(members[0]).position
            if not collector.envs.errors:
                for doubt in collector.restore_envs(slot, position):
                    members[0].writer.log(f"Back from the evaluation in {spec.id}: {doubt}")
            self.check_faults()
        self.origin += perf_counter() - started  # evaluation is not training time

    def play(self, wrapper_states: dict[int, Position]) -> Mapping[int, np.ndarray | BaseException]:
        def poll_if_due() -> None:
            if (now := perf_counter()) >= self.next_poll:
                self.poll(now)

        self.next_poll = perf_counter() + EVALUATION_GRACE_SECONDS
        chunk = self.chunk
        try:
            return evaluate(
                self.routine.learner, chunk.members(), chunk.spec, wrapper_states, poll_if_due
            )
        except Stopped:
            raise
        except (Exception, SystemExit) as error:  # such as a user's best_action
            return dict.fromkeys(wrapper_states, error)
        finally:
            self.next_poll = 0.0

    def record(
        self, member: Member, outcome: np.ndarray | BaseException, wrappers: Position
    ) -> None:
        if fault := evaluation_fault(outcome, member.steps):
            self.save_checkpoints([member])
            self.fail(member, fault)
        elif member.log_evaluation(cast(np.ndarray, outcome)):
            with self.guard(member):
                checkpoints.save_best(member, self.routine.learner, wrappers)

    def save_checkpoints(self, members: list[Member]) -> None:
        with self.saver.timed(everyone=members == self.living):
            for member in self.sound([member for member in members if member.steps]):
                with self.guard(member):
                    self.saver.save(member)

    def poll(self, now: float) -> None:
        self.next_poll = now + POLL_SECONDS
        for member in self.living:
            self.observer.progress(member.folder, member.steps, member.running_return())
        if self.observer.should_stop():
            raise Stopped
        if now >= self.next_flush:
            self.next_flush = now + FLUSH_SECONDS
            for member in self.living:
                member.writer.flush()
                member.save_summary()

    def interrupt(self) -> None:
        if self.started:
            self.save_checkpoints(self.living)
        for member in list(self.living):
            self.end(member, "interrupted")

    def cut_off(self) -> None:
        """The env hangs, perhaps in the middle of a round."""
        self.observer.note(f"{self.chunk.spec.id} does not answer, so it is cut off.")
        if self.started and not self.is_between_rounds:
            self.count(perf_counter())
            for member in self.living:
                member.note_inexact(["its env hung, and was cut off in the middle of a round"])
                self.saver.abandon_episodes(member)
        self.interrupt()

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
            self.saver.save(member)
            if member.settings.log.figures:
                member.add_figures(self.routine.pool.first_deltas[member.slot])
            self.end(member, "finished")

    def fail(self, member: Member, fault: Fault) -> None:
        with suppress(OSError):  # the fault may well be a full disk
            if self.started and member in self.living:
                member.log_point(self.routine.pool)
        with suppress(OSError):
            self.end(member, fault.status, fault)

    def end(self, member: Member, status: Status, fault: Fault | None = None) -> None:
        if member in self.living:
            self.living.remove(member)
        if hasattr(self, "routine"):
            self.routine.retire(member.slot)
        member.end(status, fault)
