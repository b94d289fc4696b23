"""Saves a chunk's latest checkpoints within their share of the time, and restores them."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from rlrun.envs.interface import Position
from rlrun.envs.positions import without_episodes
from rlrun.records.checkpoint import Checkpoint
from rlrun.training import checkpoints
from rlrun.training.asynchronous import AsyncRoutine
from rlrun.training.checkpoints import EnvState
from rlrun.training.chunk import Chunk
from rlrun.training.circumstances import circumstances, differences
from rlrun.training.member import Member
from rlrun.training.routines import Routine


class Saver:
    def __init__(self, chunk: Chunk, routine: Routine) -> None:
        self.chunk, self.routine = chunk, routine
        self.settings = chunk.jobs[0].settings.checkpoint
        self.circumstances = circumstances(chunk)
        self.env_states: dict[int, tuple[int, EnvState]] = {}  # by slot, with the step
        self.next_affordable = perf_counter()
        self.next_due = self.next_affordable + self.settings.every_seconds

    def env_state(self, member: Member) -> EnvState:
        """As it was when first asked for at this step. The envs may since have been closed."""
        if self.env_states.get(member.slot, (None,))[0] != member.steps:
            state = EnvState.of(self.routine.collector.envs, member.slot)
            self.env_states[member.slot] = member.steps, state
        return self.env_states[member.slot][1]

    def wrapper_state(self, member: Member) -> Position:
        return self.env_state(member).wrapper_state

    def abandon_episodes(self, member: Member) -> None:
        position, wrapper_state = self.env_state(member)
        self.env_states[member.slot] = (
            member.steps,
            EnvState(without_episodes(position), wrapper_state),
        )

    def save(self, member: Member) -> None:
        envs = self.env_state(member)
        checkpoints.save_latest(member, self.routine, self.chunk, envs, self.circumstances)

    def can_afford(self) -> bool:
        return perf_counter() >= self.next_affordable

    @contextmanager
    def timed(self, everyone: bool) -> Iterator[None]:
        started = perf_counter()
        yield
        if everyone:
            took = perf_counter() - started
            self.next_affordable = started + took / self.settings.max_time_share
            self.next_due = max(started + took + self.settings.every_seconds, self.next_affordable)

    def restore(self, slot: int, saved: Checkpoint) -> list[str]:
        """Returns the reasons why the job may not go on as it would have if left alone."""
        doubts = checkpoints.restore(self.routine, slot, saved)
        reasons = differences(saved.header["circumstances"], self.circumstances)
        if isinstance(self.routine, AsyncRoutine) and self.routine.feed.workers > 1:
            reasons.append("its workers start new episodes")
        return reasons + [f"in {self.chunk.spec.id}, {doubt}" for doubt in doubts]
