"""A chunk's members: which of them still train, and how each one ends."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rlrun.records.summary import Status
from rlrun.training.chunk import Chunk
from rlrun.training.faults import Fault, bad_weights, find_fault, unexpected
from rlrun.training.member import Member
from rlrun.training.routines import Routine


class Roster:
    routine: Routine  # from `attach` on

    def __init__(self, chunk: Chunk) -> None:
        self.by_slot = {
            slot: Member(job, chunk.spec, slot) for slot, job in chunk.by_slot().items()
        }
        self.running = list(self.by_slot.values())
        self.has_routine = self.are_training = False

    def attach(self, routine: Routine) -> None:
        """A member can fail before there is a routine, which must then pass it over."""
        self.routine, self.has_routine = routine, True
        for slot, member in self.by_slot.items():
            if member not in self.running:
                routine.retire(slot)

    def check_faults(self) -> None:
        """Fail those whose env or update went wrong."""
        routine, collector = self.routine, self.routine.collector
        if collector.faulty or routine.metrics.faulty or collector.envs.errors:
            collector.faulty = routine.metrics.faulty = False
            for member in list(self.running):
                if fault := find_fault(routine, member.slot, member.steps):
                    self.fail(member, fault)
            collector.envs.errors.clear()  # any that remain belong to padding

    def drop_diverged(self, members: list[Member]) -> list[Member]:
        """Those whose weights are finite. The others end here, and keep their last checkpoint."""
        self.routine.download()
        for member in members:
            if fault := bad_weights(self.routine, member.slot, member.steps):
                self.fail(member, fault)
        return [member for member in members if member in self.running]

    @contextmanager
    def isolating(self, member: Member) -> Iterator[None]:
        """What goes wrong with one member's files fails that member, and not the others."""
        try:
            yield
        except Exception as error:
            self.fail(member, unexpected(error, member.steps))

    def fail(self, member: Member, fault: Fault) -> None:
        with suppress(OSError):  # the fault may well be a full disk
            if self.are_training and member in self.running:
                member.log_point(self.routine.metrics)
        with suppress(OSError):
            self.end(member, fault.status, fault)

    def end(self, member: Member, status: Status, fault: Fault | None = None) -> None:
        if member in self.running:
            self.running.remove(member)
        if self.has_routine:
            self.routine.retire(member.slot)
        member.end(status, fault)
