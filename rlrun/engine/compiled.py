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
        singles: Mapping[str, Entry],
        graphs: Sequence[Mapping[str, cache.Graph]],
    ) -> None:
        """`singles` are the same entries for one member, and `graphs` are each member's, by entry.
        An entry without one runs as written."""
        super().__init__(entries)
        self.by_member = {
            name: _load([each[name] for each in graphs], singles[name], entries[name])
            for name in graphs[0]
        }
        self.living = list(range(len(graphs)))
        self.paused: set[int] = set()
        self.living_calls: dict[str, list[Call]] = {name: [] for name in self.by_member}
        self._list_calls()
        for name, calls in self.living_calls.items():
            self.calls[name] = calls[0] if len(calls) == 1 else partial(_in_turn, calls)

    def retire(self, member: int) -> None:
        self.living = [other for other in self.living if other != member]
        self._list_calls()

    def pause(self, member: int, buffers: Sequence[Tensor]) -> None:
        self.paused.add(member)
        self._list_calls()

    def unpause(self) -> None:
        self.paused.clear()
        self._list_calls()

    def _list_calls(self) -> None:
        members = [member for member in self.living if member not in self.paused]
        for name, calls in self.by_member.items():
            self.living_calls[name][:] = [call for member in members for call in calls[member]]


def _in_turn(calls: Sequence[Call]) -> None:
    for call in calls:
        call()


def _load(graphs: Sequence[cache.Graph], single: Entry, entry: Entry) -> list[list[Call]]:
    """Members have the same graph, unless a user's code keeps constants that differ among them."""
    alone, together = dict(single.named_buffers()), dict(entry.named_buffers())
    calls: dict[int, list[Call]] = {}
    for graph in {graph.library: graph for graph in graphs}.values():
        rows = [_rows(together[name].detach(), alone[name], len(graphs)) for name in graph.inputs]
        members = [member for member, own in enumerate(graphs) if own.library == graph.library]
        inputs = [[each[member] for each in rows] for member in members]
        calls |= zip(members, program.load(graph.program, graph.library, inputs), strict=True)
    return [calls[member] for member in range(len(graphs))]


def _rows(buffer: Tensor, alone: Tensor, members: int) -> Sequence[Tensor]:
    """A buffer that has no member axis, such as the action bounds, is the same for all."""
    rows = [buffer] * members if buffer.shape == alone.shape else buffer.chunk(members)
    if any(row.shape != alone.shape or not row.is_contiguous() for row in rows):
        raise CannotCompile(f"a buffer of shape {tuple(buffer.shape)} has no leading member axis")
    return rows
