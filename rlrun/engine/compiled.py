"""The compiled engine on the CPU.

A graph is built for one member, and run on each member's rows in turn. So one graph serves every
chunk width, and a member's result is the same in each.
"""

from collections.abc import Mapping, Sequence
from functools import partial

from torch import Tensor

from rlrun.engine import cache, program
from rlrun.engine.builders import CannotCompile
from rlrun.engine.runner import Call, Entry, Runner


class Compiled(Runner):
    engine = "compiled"

    def __init__(
        self,
        entries: Mapping[str, Entry],
        members: int,
        singles: Mapping[str, Entry],
        keys: Mapping[str, str],
    ) -> None:
        """`singles` are the same entries for one member. Those without a key run as written."""
        super().__init__(entries)
        self.by_member = {n: _load(key, singles[n], entries[n], members) for n, key in keys.items()}
        self.living = list(range(members))
        self.steps: dict[str, list[Call]] = {name: [] for name in keys}
        self._list_steps()
        for name, steps in self.steps.items():
            self.calls[name] = steps[0] if len(steps) == 1 else partial(_in_turn, steps)

    def retire(self, member: int) -> None:
        self.living = [other for other in self.living if other != member]
        self._list_steps()

    def _list_steps(self) -> None:
        for name, calls in self.by_member.items():
            self.steps[name][:] = [call for member in self.living for call in calls[member]]


def _in_turn(steps: Sequence[Call]) -> None:
    for step in steps:
        step()


def _load(key: str, single: Entry, entry: Entry, members: int) -> list[list[Call]]:
    if not (graph := cache.lookup(key)):
        raise CannotCompile("its graph was removed from the cache")
    alone, together = dict(single.named_buffers()), dict(entry.named_buffers())
    rows = [_rows(together[name].detach(), alone[name], members) for name in graph.inputs]
    return program.load(graph.program, graph.library, list(zip(*rows, strict=True)))


def _rows(buffer: Tensor, alone: Tensor, members: int) -> Sequence[Tensor]:
    """A buffer that has no member axis, such as the action bounds, is the same for all."""
    rows = [buffer] * members if buffer.shape == alone.shape else buffer.chunk(members)
    if any(row.shape != alone.shape or not row.is_contiguous() for row in rows):
        raise CannotCompile(f"a buffer of shape {tuple(buffer.shape)} has no leading member axis")
    return rows
