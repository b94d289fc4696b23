"""The process that compiles some entries into the cache.

Run as `python -m rlrun.engine.build THREADS`, with the pickled entries, by key, on standard input.
"""

import gc
import os
import pickle
import shutil
import signal
import sys
import tempfile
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


def build(entries: Mapping[str, Any], work: Path) -> None:
    """Other settings or another trainer often trace to the same graph, as all the `act` of the
    policy-gradient methods do. So each is filed under what was traced, too."""
    from rlrun.engine.kernels import Library
    from rlrun.engine.keys import traced_key
    from rlrun.engine.tracing import trace

    library, lowered = Library(work / cache.LIBRARY), []
    for key, entry in entries.items():
        module, inputs = trace(entry)
        same = traced_key(module, inputs.values())
        if found := cache.lookup(same):
            cache.publish(key, found._replace(inputs=list(inputs)), work)
        else:
            lowered.append((key, same, library.lower(module, list(inputs.values())), inputs))
    if lowered:
        library.build()
    for key, same, graph, inputs in lowered:
        built = cache.Graph(library.file, library.record(graph, [*inputs.values()]), list(inputs))
        cache.publish(same, built, work)
        cache.publish(key, built, work)


def main(threads: int) -> None:
    import torch

    entries = pickle.load(sys.stdin.buffer)
    torch.set_num_threads(threads)
    with tempfile.TemporaryDirectory(dir=cache.folder(), prefix="building-") as work:
        give_up_when_input_closes(Path(work))
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = work
        build(entries, Path(work))
    cache.trim()


if __name__ == "__main__":
    gc.disable()  # this process is short-lived, and much of its time goes into imports
    main(int(sys.argv[1]))
    os._exit(0)  # tearing the interpreter down would take a further second
