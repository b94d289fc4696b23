"""Trains one chunk from its first step, or its checkpoints, to its last evaluation."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from time import perf_counter
from typing import cast

import torch

from rlrun.engine.builders import Stopped
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.summary import Summary
from rlrun.training.checkpointer import Checkpointer
from rlrun.training.chunk import Chunk, Device
from rlrun.training.evaluator import Evaluator
from rlrun.training.faults import raised, unexpected
from rlrun.training.member import Member
from rlrun.training.progress import ProgressReporter
from rlrun.training.roster import Roster
from rlrun.training.starting import start_routine, start_workers
from rlrun.training.watchdog import Hung, watchdog
from rlrun.usercode.seeding import kept_globals

POLL_SECONDS = 0.1
FLUSH_SECONDS = 3.0
EVALUATION_GRACE_SECONDS = 0.5  # a short evaluation is finished even if a stop is asked for
ONLY_WRAPPERS_PAY = (
    "Every return is 0, as only the env's wrappers have paid anything. Runs are judged by the"
    " unwrapped env's reward: if a wrapper defines the task, make it a gymnasium.Env."
)


def train(chunk: Chunk, reporter: ProgressReporter) -> list[Summary]:
    """One summary for each job. A job's failure is recorded in it, not raised."""
    torch.set_num_threads(chunk.threads)
    roster = Roster(chunk)
    loop = Loop(chunk, roster, reporter)
    # Adam's averages of a zero gradient decay into denormal numbers, which many CPUs handle slowly.
    torch.set_flush_denormal(True)
    stack = ExitStack()
    try:
        if not chunk.spec.is_stock:
            stack.enter_context(kept_globals())
            stack.enter_context(watchdog(reporter.should_stop, loop.abandon_hung_env))
        loop.start(stack)
        loop.run()
    except Stopped:
        loop.interrupt()
    except Hung:
        loop.abandon_hung_env()
    except (Exception, SystemExit) as error:  # users' code can raise anything
        for member in list(roster.running):
            roster.fail(member, unexpected(error, member.steps))
    finally:
        torch.set_flush_denormal(False)
        with suppress(Hung, Exception, SystemExit):  # an env that will not close spoils nothing now
            stack.close()
    return [member.summary for member in roster.by_slot.values()]


class Loop:
    def __init__(self, chunk: Chunk, roster: Roster, reporter: ProgressReporter) -> None:
        self.chunk, self.roster, self.reporter = chunk, roster, reporter
        self.is_between_rounds = True
        self.next_event = 0.0  # the steps of each env at which some member has something due
        self.next_poll = 0.0

    def start(self, stack: ExitStack) -> None:
        """A resumed job's records are left alone until it is known to go on."""
        roster, saved = self.roster, {}
        for member in list(roster.running):
            with roster.isolating(member):
                if member.is_resumed:
                    saved[member] = Checkpoint.open(member.folder / LATEST)
                else:
                    member.open(None)
        self.routine, engine = start_routine(
            self.chunk, self.reporter.note, self.reporter.should_stop
        )
        stack.callback(self.routine.close)
        roster.attach(self.routine)
        device = self.routine.runner.device
        self.chunk = replace(self.chunk, engine=engine, device=cast(Device, device))
        self.checkpointer = Checkpointer(self.chunk, roster)
        self.evaluator = Evaluator(
            self.chunk, roster, self.checkpointer, self.polling, self.reporter.note
        )
        for member in list(roster.running):
            with roster.isolating(member):
                if member in saved:
                    self.resume(member, saved[member])
            if member in roster.running:
                member.describe(self.routine.learner.trainer, engine, device)
                member.writer.log(f"Training from step {member.steps}: {engine}, on {device}")
        if saved:
            self.routine.upload()
        start_workers(self.routine, self.chunk)
        roster.are_training, self.start_time = True, perf_counter()
        self.next_flush = self.start_time + FLUSH_SECONDS

    def resume(self, member: Member, saved: Checkpoint) -> None:
        errors = self.routine.collector.envs.errors
        reasons = [] if member.slot in errors else self.checkpointer.restore(member.slot, saved)
        if error := errors.pop(member.slot, None):
            self.roster.fail(member, raised("The env", error, saved.header["steps"]))
            return
        member.open(saved)
        if reasons and not member.is_finished():
            member.note_inexact(reasons)
            self.reporter.note(f"This resume is not exact: {'; '.join(reasons)}.")

    def run(self) -> None:
        self.handle_events()
        while self.roster.running:
            self.is_between_rounds = False
            self.train_until_event()
            self.is_between_rounds = True
            self.handle_events()

    def train_until_event(self) -> None:
        """The hot loop. Rounds can take mere microseconds, so it checks only plain numbers."""
        advance, collector = self.routine.advance, self.routine.collector
        metrics, errors, next_event = self.routine.metrics, collector.envs.errors, self.next_event
        deadline = min(self.next_poll, self.checkpointer.next_due)
        while True:
            advance()
            if collector.episode_count or collector.steps_per_env >= next_event:
                return
            if collector.faulty or metrics.faulty or errors or perf_counter() >= deadline:
                return

    def handle_events(self) -> None:
        """Between two rounds: episodes, faults, logging, evaluation, endings and checkpoints."""
        routine, running, now = self.routine, self.roster.running, perf_counter()
        self.record_progress(now)
        self.roster.check_faults()
        for member in running:
            if member.steps >= member.next_log:
                member.log_point(routine.metrics)
        pause = self.chunk.pause_at
        if due := [m for m in running if m.steps >= min(m.next_eval, pause) or m.is_finished()]:
            self.start_time += self.evaluator.evaluate(due)  # which is not training time
            for member in due:
                if member in running and member.is_finished():
                    self.finish(member)
                elif member in running and member.steps >= pause:
                    self.pause(member)
        if now >= self.checkpointer.next_due:
            self.checkpointer.save_all(running)
        if now >= self.next_poll:
            self.poll(now)
        gap = min((min(m.next_event(), pause) - m.steps for m in running), default=0)
        self.next_event = routine.collector.steps_per_env + math.ceil(
            gap / routine.learner.num_envs
        )

    def record_progress(self, now: float) -> None:
        steps = self.routine.member_steps.ravel().tolist()
        for member in self.roster.running:
            member.steps = steps[member.slot]
            member.seconds = member.earlier_seconds + now - self.start_time
        for slot, step, episode_return, length in self.routine.take_episodes():
            self.roster.by_slot[slot].add_episode(step, episode_return, length)

    def poll(self, now: float) -> None:
        """Report progress, see whether to stop, and now and then flush the records."""
        self.next_poll = now + POLL_SECONDS
        for member in self.roster.running:
            self.reporter.progress(member.folder, member.steps, member.running_return())
        if self.reporter.should_stop():
            raise Stopped
        if now >= self.next_flush:
            self.next_flush = now + FLUSH_SECONDS
            for member in self.roster.running:
                member.writer.flush()
                member.save_summary()

    @contextmanager
    def polling(self) -> Iterator[Callable[[], None]]:
        """Gives an evaluation something to call on each of its steps."""

        def poll_if_due() -> None:
            if (now := perf_counter()) >= self.next_poll:
                self.poll(now)

        self.next_poll = perf_counter() + EVALUATION_GRACE_SECONDS
        try:
            yield poll_if_due
        finally:
            self.next_poll = 0.0

    def finish(self, member: Member) -> None:
        with self.roster.isolating(member):
            member.log_point(self.routine.metrics)
            self.checkpointer.save(member)
            if member.settings.log.figures:
                member.add_figures(self.routine.first_deltas.of(member.slot))
            self.roster.end(member, "finished")
        returns = [*member.history.first_returns, *member.recent_returns]
        rewards = self.routine.collector.buffer["reward"][member.slot]
        if returns and not any(returns) and self.chunk.spec.is_wrapped and rewards.any():
            self.reporter.note(ONLY_WRAPPERS_PAY)

    def pause(self, member: Member) -> None:
        with self.roster.isolating(member):
            self.checkpointer.save(member)
            self.roster.end(member, "interrupted")

    def interrupt(self) -> None:
        if self.roster.are_training:
            self.checkpointer.save_all(self.roster.running)
        for member in list(self.roster.running):
            self.roster.end(member, "interrupted")

    def abandon_hung_env(self) -> None:
        """It may hang in the middle of a round."""
        self.reporter.note(f"{self.chunk.spec.id} does not answer, so it is cut off.")
        if self.roster.are_training and not self.is_between_rounds:
            self.record_progress(perf_counter())
            for member in self.roster.running:
                member.note_inexact(["its env hung, and was cut off in the middle of a round"])
                self.checkpointer.abandon_episodes(member)
        self.interrupt()
