"""The eager engine on the CPU, and what every other engine has in common with it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
from torch import Tensor, nn

from rlrun.usercode.blame import exited

Call = Callable[[], object]
Rows = Callable[[], np.ndarray]
Engine = Literal["eager", "compiled"]


class Entry(nn.Module):
    """A step that takes no arguments: it reads and writes buffers of its own."""

    def received(self) -> list[Tensor]:
        """The buffers that the loop may have written since the last call."""
        raise NotImplementedError

    def returned(self) -> list[Tensor]:
        """The buffers that the loop reads after a call."""
        raise NotImplementedError


def _eager(entry: Entry) -> Call:
    forward = entry.forward

    def call() -> None:
        try:
            forward()
        except SystemExit as error:
            raise exited(error) from error

    return call


class Runner:
    """`calls` runs each entry, by name."""

    engine: Engine = "eager"
    device = "cpu"

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self.calls: dict[str, Call] = {name: _eager(entry) for name, entry in entries.items()}
        self.paused_rows: list[tuple[Tensor, Tensor]] = []  # each with the value to go back to

    def retire(self, member: int) -> None:
        """The member's rows will not be read again, so the calls may skip them."""

    def pause(self, member: int, buffers: Sequence[Tensor]) -> None:
        """Until `unpause`, calls are to have no effect on the member's rows of these buffers. An
        engine that computes all rows at once cannot skip some, so it puts them back afterwards."""
        rows = [buffer.detach()[member] for buffer in buffers]
        self.paused_rows += [(row, row.clone()) for row in rows]

    def unpause(self) -> None:
        for row, value in self.paused_rows:
            row.copy_(value)
        self.paused_rows.clear()

    def upload(self, buffers: Iterable[Tensor], rows: Rows | None = None) -> None:
        """The loop has written to buffers that no entry lists as `received`, perhaps only to some
        rows of [member, row, ...]."""

    def download(self, buffers: Iterable[Tensor]) -> None:
        """The loop is about to read buffers that no entry lists as `returned`."""
