"""The process that compiles some tapes. It never imports users' code.

It leaves one library in its folder, and a program for each tape.
"""

import gc
import pickle
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from rlrun.engine import cache


def build(tapes: Mapping[str, Any], work: Path) -> None:
    import torch

    from rlrun.engine.kernels import Library
    from rlrun.engine.tracing import to_graph

    library, lowered = Library(work / cache.LIBRARY), {}
    for key, (tape, described) in tapes.items():
        inputs = [
            torch.empty_strided(shape, stride, dtype=dtype) if values is None else values
            for shape, stride, dtype, values in described
        ]
        lowered[key] = library.lower(to_graph(tape, inputs), inputs), inputs
    library.build()
    for key, (graph, inputs) in lowered.items():
        (work / f"{key}.program").write_bytes(library.record(graph, inputs))


def main(pipe: Connection, pickled_tapes: bytes, threads: int, work: Path) -> None:
    gc.disable()  # this process is short-lived, and much of its time goes into imports
    import torch

    torch.set_num_threads(threads)
    build(pickle.loads(pickled_tapes), work)
    pipe.send("built")
