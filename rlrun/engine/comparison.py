"""Compares a new program with the eager entry, on the same numbers.

Two correct implementations differ by rounding, and an update can magnify that: Adam divides by a
small number, and an argmax jumps. So the eager entry also runs on slightly jittered inputs, to show
how much of a difference rounding can explain, and a program gets several draws to agree on.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from rlrun.engine import program
from rlrun.engine.cache import Graph
from rlrun.engine.tape import Tape

# The relative size of rounding errors, and the share of a buffer's change that it may be off by.
FULL_PRECISION, HALF_PRECISION = (1e-6, 2e-3), (2e-3, 5e-2)
MARGIN = 5  # over what the jitter changed

# Yields an entry of one member a few times over, with other plausible numbers in its buffers.
Examples = Callable[[], Iterator[nn.Module]]


def mismatch(graph: Graph, tape: Tape, examples: Examples) -> str | None:
    """How they differ, if they do so in every example."""
    dtypes = {value.dtype for operation in tape.operations for value in operation.results}
    precision = HALF_PRECISION if dtypes & {torch.bfloat16, torch.float16} else FULL_PRECISION
    for entry in examples():
        if not (found := _mismatch(graph, tape.written(), entry, *precision)):
            return None
    return found


def _mismatch(
    graph: Graph, written: list[str], entry: nn.Module, rounding: float, share: float
) -> str | None:
    inputs = {name: entry.get_buffer(name).detach() for name in graph.inputs}
    (calls,) = program.load(graph.program, graph.library, [list(inputs.values())])
    weights = [name for name in inputs if entry.get_buffer(name).requires_grad]
    start = {name: inputs[name].clone() for name in (*written, *weights)}
    generator = torch.Generator().manual_seed(0)
    jittered = start | {
        name: start[name] * (1 + rounding * torch.randn(start[name].shape, generator=generator))
        for name in weights
    }

    def after(call: Callable[[], object], first: dict[str, Tensor]) -> dict[str, Tensor]:
        for name, values in first.items():
            inputs[name].copy_(values)
        call()
        return {name: inputs[name].to(torch.float64, copy=True) for name in written}

    actual = after(lambda: [call() for call in calls], start)
    shaken, expected = after(entry, jittered), after(entry, start)
    for name in written:
        finite = expected[name].isfinite() & shaken[name].isfinite()
        first, moved = start[name].double(), (jittered[name].double() - start[name].double())
        error, size, change, noise, noise_of_change = (
            float(x[finite].norm())
            for x in (
                actual[name] - expected[name],
                expected[name],
                expected[name] - first,
                shaken[name] - expected[name],
                shaken[name] - expected[name] - moved,
            )
        )
        allowed = share * min(size, change) + MARGIN * min(noise, noise_of_change)
        if not error <= allowed + FULL_PRECISION[0] * size:
            return f"{name} is off by {error:.3g}, in a change of {change:.3g}"
    return None
