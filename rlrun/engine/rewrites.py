"""Faster ways to compute matrix products and tanh, applied while compiling.

For small matrices, a call into the BLAS library costs as much as the arithmetic, and nothing can be
fused across it. Written as sums of products instead, Inductor generates the loops itself.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch._inductor.inductor_prims import force_stride_order
from torch._prims_common import make_contiguous_strides_for
from torch.fx import Graph, Node

from rlrun.engine.program import Instruction

THIN = 4  # an axis this short is unrolled, so that the vector lanes run along a longer one
ACCUMULATORS = 8  # independent sums that it takes to keep a core's multiply-add units busy
# A larger right-hand matrix leaves the core's caches, which libraries are better at filling.
MAX_MATRIX, MAX_MATRIX_FOR_FEW_ROWS, FEW_ROWS = 2**15, 2**17, 16
# The columns of a larger matrix evict one another from the cache, so it is transposed first.
MAX_READ_BY_COLUMNS = 2**13
# From so many multiplications, twice the sums at once gain more than they cost to compile.
MIN_HALVED = 2**21
HAS_32_REGISTERS = torch.backends.cpu.get_cpu_capability() == "AVX512"
EXPAND = torch.ops.aten.expand.default
MIN_REPEATS = 64  # uses of a value in one operation, from which storing it pays
# A minimax fit to tanh's relative error on [0, 8], highest power first.
TANH_P = (1.14751479e-05, 0.00295581089, 0.129303577, 1.0)
TANH_Q = (2.47324351e-07, 0.000239315375, 0.0238357984, 0.462636119, 1.0)
TANH_LIMIT = 7.5  # short of where rounding could take it past 1


def _stored(x: Tensor) -> Tensor:
    """Computed once, row by row, instead of again in each loop that reads it."""
    return force_stride_order(x, make_contiguous_strides_for(x.shape))


def bmm(a: Tensor, b: Tensor) -> Tensor:
    (_, rows, inner), columns = a.shape, b.shape[2]
    if a.dtype != torch.float32:
        return NotImplemented
    if inner <= THIN:
        a = _stored(a)
        first, *rest = (a[:, :, i, None] * b[:, None, i] for i in range(inner))
        return sum(rest, first)
    if columns <= THIN:
        return torch.stack([(a * b[:, None, :, j]).sum(2) for j in range(columns)], 2)
    if inner * columns > (MAX_MATRIX if rows > FEW_ROWS else MAX_MATRIX_FOR_FEW_ROWS):
        return NotImplemented
    by_columns = a.stride(2) != 1 and rows * inner <= MAX_READ_BY_COLUMNS
    a, b = _stored(a.mT).mT if by_columns else _stored(a), _stored(b)
    # Inductor fuses the blocks' sums into one loop, which loads each row of b once for all.
    blocks = a.chunk(min(ACCUMULATORS, rows), 1)
    halved = HAS_32_REGISTERS and rows * inner * columns >= MIN_HALVED and columns % 32 == 0
    halves = b.chunk(1 + halved, 2)
    sums = [[(x.unsqueeze(3) * y.unsqueeze(1)).sum(2) for y in halves] for x in blocks]
    return torch.cat([torch.cat(row, 2) if halved else row[0] for row in sums], 1)


def baddbmm(bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return bias + a.bmm(b) if beta == alpha == 1 else NotImplemented


def mm(a: Tensor, b: Tensor) -> Tensor:
    return a.unsqueeze(0).bmm(b.unsqueeze(0)).squeeze(0)


def addmm(bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return bias + mm(a, b) if beta == alpha == 1 else NotImplemented


def tanh(x: Tensor) -> Tensor:
    """x P(x^2) / Q(x^2), within 1e-6. It stays in the registers, unlike a call to the library."""
    x = x.clamp(-TANH_LIMIT, TANH_LIMIT)
    square = x * x
    above, below = (reduce(lambda y, c: y * square + c, each) for each in (TANH_P, TANH_Q))
    return _stored(x * above / below)


def merge_repeats(graph: Graph) -> None:
    """Compute only once what the entry computes twice, such as a shared trunk."""
    first: dict[object, Node] = {}
    for node in list(graph.nodes):
        if node.op == "call_function" and not node.is_impure():
            same = first.setdefault((node.target, repr((node.args, node.kwargs))), node)
            if same is not node:
                node.replace_all_uses_with(same)
                graph.erase_node(node)


def store_broadcast(graph: Graph) -> None:
    """Compute a value for each unit once, where Inductor would again for each sample."""
    stored: dict[Node, Node] = {}
    for node in [n for n in graph.nodes if _is_pointwise(n) or n.target == EXPAND]:
        for small in filter(_is_pointwise, node.all_input_nodes):
            value = small.meta["val"]
            if MIN_REPEATS * value.numel() > node.meta["val"].numel():
                continue
            if small not in stored:
                arguments = (small, make_contiguous_strides_for(value.shape))
                with graph.inserting_after(small):
                    stored[small] = graph.call_function(force_stride_order, arguments)
                stored[small].meta["val"] = value
            node.replace_input_with(small, stored[small])


def _is_pointwise(node: Node) -> bool:
    return torch.Tag.pointwise in getattr(node.target, "tags", ())


def simplify(graph: Graph) -> None:
    merge_repeats(graph)
    store_broadcast(graph)


def library_instructions(instruction: Instruction) -> list[Instruction]:
    """The products that are left go to oneDNN. On AMD's cores, it has twice the speed of MKL."""
    if instruction.function != torch.ops.aten.bmm.out or not torch.backends.mkldnn.is_available():
        return [instruction]
    (a, b), out = instruction.args, instruction.kwargs["out"]
    if a.dtype != torch.float32 or a.shape[1] <= FEW_ROWS:
        return [instruction]
    linear = torch.ops.mkldnn._linear_pointwise.default
    pairs = zip(a, b, out, strict=True)
    return [Instruction(linear, (x, y.T, None, "none", [], ""), {}, place) for x, y, place in pairs]


REWRITES: dict[Any, Callable[..., Tensor]] = {
    torch.ops.aten.bmm.default: bmm,
    torch.ops.aten.baddbmm.default: baddbmm,
    torch.ops.aten.mm.default: mm,
    torch.ops.aten.addmm.default: addmm,
    torch.ops.aten.tanh.default: tanh,
}
