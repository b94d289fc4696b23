"""The process that compiles some tapes. It never imports users' code.

Run as `python -m rlrun.engine.build THREADS FOLDER`, with the pickled tapes and their inputs on
standard input. It leaves one library in the folder, and a program for each tape.
"""

import gc
import os
import pickle
import shutil
import signal
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrun.engine import cache


def give_up_when_input_closes(work: Path) -> None:
    def watch() -> None:
        os.read(0, 1)
        shutil.rmtree(work, ignore_errors=True)
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)  # the compiler too
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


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


def main(threads: int, work: Path) -> None:
    import torch

    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(work)
    try:
        tapes = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):  # the run was killed
        shutil.rmtree(work, ignore_errors=True)
        raise
    give_up_when_input_closes(work)
    torch.set_num_threads(threads)
    build(tapes, work)


if __name__ == "__main__":
    gc.disable()  # this process is short-lived, and much of its time goes into imports
    main(int(sys.argv[1]), Path(sys.argv[2]))
    os._exit(0)  # tearing the interpreter down would take a further second
