"""Fits evaluations into training: what is saved before one, and what is put right after it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from time import perf_counter
from typing import cast

import numpy as np

from rlrun.engine.builders import Stopped
from rlrun.envs.interface import Position
from rlrun.training import checkpoints
from rlrun.training.checkpointer import Checkpointer
from rlrun.training.chunk import Chunk
from rlrun.training.evaluation import evaluate
from rlrun.training.faults import evaluation_fault
from rlrun.training.member import Member
from rlrun.training.roster import Roster

LAST_ONLY = "With eval.every_steps=null, only the final policy is evaluated."
Outcome = np.ndarray | BaseException  # each episode's return, or what was raised
Polling = Callable[[], AbstractContextManager[Callable[[], None]]]  # see `Loop.polling`


class Evaluator:
    def __init__(
        self,
        chunk: Chunk,
        roster: Roster,
        checkpointer: Checkpointer,
        polling: Polling,
        note: Callable[[str], None],
    ) -> None:
        self.note = note
        self.doubts: list[
            str
        ] = []  # about what the latest evaluation has left of the training envs
        self.chunk, self.roster, self.routine = chunk, roster, roster.routine
        self.checkpointer, self.polling = checkpointer, polling

    def evaluate(self, due: list[Member]) -> float:
        """Returns the seconds that it took. Whatever happens in an evaluation, the training before
        it has been saved or still is."""
        roster, checkpointer, spec = self.roster, self.checkpointer, self.chunk.spec
        members = roster.drop_diverged([m for m in due if m.history.evaluated_steps < m.steps])
        if not (members and members[0].settings.eval.episodes):
            return 0.0
        started = perf_counter()
        wrapper_states = {m.slot: checkpointer.env_state(m).wrapper_state for m in members}
        # Users' envs train in chunks of one.
        is_last = members[0].is_finished() or members[0].steps >= self.chunk.pause_at
        closes_envs = not spec.is_stock and (is_last or spec.sharing == "world")
        is_risky = closes_envs or (not spec.is_stock and checkpointer.can_afford())
        checkpointer.save_all([m for m in members if is_risky or m.is_finished()])
        if closes_envs:
            self.routine.collector.envs.close()
        playing = {m.slot: wrapper_states[m.slot] for m in members if m in roster.running}
        for slot, outcome in self._play(playing).items():
            self._record(roster.by_slot[slot], outcome, wrapper_states[slot])
        may_be_disturbed = spec.sharing == "unknown" and self.routine.learner.num_envs == 1
        goes_on = roster.running and not is_last
        if not spec.is_stock and goes_on and (closes_envs or may_be_disturbed):
            self._restore_envs(members[0])
        if self.doubts and goes_on and members[0] in roster.running:
            reasons = [f"after an evaluation in {spec.id}, {doubt}" for doubt in self.doubts]
            members[0].note_inexact(reasons)
            self.note(f"Evaluating may change this run: {'; '.join(reasons)}. {LAST_ONLY}")
        self.doubts.clear()
        return perf_counter() - started

    def _play(self, wrapper_states: dict[int, Position]) -> Mapping[int, Outcome]:
        chunk, learner = self.chunk, self.routine.learner
        with self.polling() as poll:
            try:
                return evaluate(
                    learner, chunk.members(), chunk.spec, wrapper_states, poll, self.doubts.append
                )
            except Stopped:
                raise
            except (Exception, SystemExit) as error:  # such as a user's best_action
                return dict.fromkeys(wrapper_states, error)

    def _record(self, member: Member, outcome: Outcome, wrapper_state: Position) -> None:
        if fault := evaluation_fault(outcome, member.steps):
            self.checkpointer.save_all([member])
            self.roster.fail(member, fault)
        elif member.log_evaluation(cast(np.ndarray, outcome)):
            with self.roster.isolating(member):
                checkpoints.save_best(member, self.routine.learner, wrapper_state)

    def _restore_envs(self, member: Member) -> None:
        """Bring the training envs back to where they were before the evaluation."""
        collector = self.routine.collector
        collector.envs.reset()
        position = self.checkpointer.env_state(member).position
        if not collector.envs.errors:
            self.doubts += collector.restore_envs(member.slot, position)
        self.roster.check_faults()
