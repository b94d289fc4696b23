"""Finds where members meet, from an entry's tapes at two chunk widths.

An axis whose length differs between the two is a member axis, whatever reshaping it went through.
"""

from collections.abc import Mapping
from numbers import Number

import torch
from torch import Tensor

from rlrun.engine.tape import Operation, Tape, Value, leaves
from rlrun.usercode.blame import BrokenRule, Line

CROSSED = "two member axes cross, as when [member] meets [member, 1]"
Axes = dict[Value, list[int]]


def member_axes(narrow: Tape, wide: Tape) -> Axes | None:
    """Of each value on the narrow tape. Nothing, if the entry loops over its members."""
    if [each.name for each in narrow.operations] != [each.name for each in wide.operations]:
        return None
    axes = {}
    for one, other in zip(narrow.operations, wide.operations, strict=True):
        for a, b in zip(leaves(one, Value), leaves(other, Value), strict=False):
            axes[a] = [i for i, (m, n) in enumerate(zip(a.shape, b.shape, strict=False)) if m != n]
    return axes


def refuse_reductions(narrow: Tape, wide: Tape) -> None:
    """A reduction is harmless until it reaches a buffer: `loss.sum()` only starts a backward pass,
    and a mean may be printed."""
    if not (axes := member_axes(narrow, wide)):
        return
    buffers = {value.base: (name, value) for name, value in narrow.inputs.items()}
    causes: dict[int, tuple[str, Line | None]] = {}  # by the number of each value that is spoilt
    first_crossing = None
    for operation, other, line in zip(
        narrow.operations, wide.operations, narrow.lines, strict=True
    ):
        operator = operation.name.split(".")[1]
        takes_only_a_shape = operator.endswith("_like") or operator.startswith("new_")
        read = [] if takes_only_a_shape else leaves((operation.args, operation.kwargs), Value)
        earlier = (causes.get(value.number) or causes.get(value.base) for value in read)
        cause = next(filter(None, earlier), None)
        if not cause and (what := _fault(operation, other, read, axes)):
            cause = what, line
            if what == CROSSED:  # a backward pass repeats the crossing, on another line
                cause = first_crossing = first_crossing or cause
        for value in operation.written:
            if value.base in buffers and cause:
                raise BrokenRule(1, *cause)
            name, buffer = buffers.get(value.base, ("", None))
            if buffer and axes.get(buffer) == []:
                raise BrokenRule(2, f"{name} changes, but all members share it", line)
        if cause:
            causes |= {value.number: cause for value in operation.results}
            causes |= {value.base: cause for value in operation.written}


def _fault(operation: Operation, other: Operation, read: list[Value], axes: Axes) -> str | None:
    operator, made = operation.name.split(".")[1], [axes.get(v, []) for v in operation.results]
    if made and not any(made) and any(axes.get(value) for value in read):
        return f"{operator} removes the member axis"
    if any(len(each) > 1 for each in made):
        return CROSSED
    numbers, others = (
        [x for x in each.args if isinstance(x, Number)] for each in (operation, other)
    )
    if numbers != others and operator.rstrip("_") in ("add", "sub", "rsub", "mul", "div", "pow"):
        return "a number depends on how many members there are, as x.shape[0] and x.numel() do"
    return None


def first_difference(
    tape: Tape, axes: Axes | None, member: int, runs: list[Mapping[Value, Tensor]]
) -> Line | None:
    """The first line whose result for one of two members is not the same in two runs."""
    for operation, line in zip(tape.operations, tape.lines, strict=True):
        for value in operation.results if "empty" not in operation.name else ():
            own = axes.get(value) if axes else [0] * (value.shape[:1] == (2,))
            if line and own and all(value in run for run in runs):
                first, second = (run[value].chunk(2, own[0])[member] for run in runs)
                if not is_same(first, second):
                    return line
    return None


def is_same(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, 0, 0, equal_nan=True)
