"""Turns a tape into one graph."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from rlrun.engine.rewrites import REWRITES
from rlrun.engine.tape import Tape


def to_graph(tape: Tape, inputs: Sequence[Tensor]) -> GraphModule:
    def run(*inputs: Tensor) -> tuple[()]:
        tape.replay(*inputs)
        return ()

    module: GraphModule = make_fx(run, decomposition_table=REWRITES)(*inputs)
    module.graph.eliminate_dead_code()
    for node in module.graph.nodes:
        node.meta.clear()
    module.graph.set_codegen(torch.fx.graph.CodeGen())
    module.recompile()
    return module
