"""Traces an entry into one graph."""

import torch
from torch import Tensor, nn
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from rlrun.engine.rewrites import REWRITES


def trace(entry: nn.Module) -> tuple[GraphModule, dict[str, Tensor]]:
    """The entry as one graph, backward passes included, and the buffers that it reads or writes.

    The tracer follows tensors by identity, so the entry's own buffers become the graph's inputs.
    """
    buffers = dict(entry.named_buffers())

    def run(*_buffers: Tensor) -> tuple[()]:
        entry()
        return ()

    module = make_fx(run, decomposition_table=REWRITES)(*buffers.values())
    graph = module.graph
    graph.eliminate_dead_code()
    for node in graph.find_nodes(op="get_attr"):
        # Any tensor but a literal would be frozen at today's value, and reused by later runs.
        if any(user.target != torch.ops.aten.lift_fresh_copy.default for user in node.users):
            shape = tuple(getattr(module, str(node.target)).shape)
            raise TypeError(f"a tensor of shape {shape} is not a buffer: wrap it in nn.Buffer")
    used: dict[str, Tensor] = {}
    for node, name in zip(graph.find_nodes(op="placeholder"), buffers, strict=True):
        if node.users:
            node.name = node.target = f"input{len(used)}"  # so that equal graphs read the same
            used[name] = buffers[name].detach()
        else:
            graph.erase_node(node)
    for node in graph.nodes:
        node.meta.clear()
    graph.set_codegen(torch.fx.graph.CodeGen())
    module.recompile()
    return module, used
