"""Compiled graphs on disk: one folder each, named by its key. Imports no torch."""

import hashlib
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import BaseFileLock

from rlrun.system.filelocks import file_lock

LIMIT_BYTES = 2**30
LIBRARY = "graph.so"
PROGRAM = "program.pickle"
MANIFEST = "manifest.json"


class Graph(NamedTuple):
    library: Path  # of its kernels
    program: bytes  # that calls them
    inputs: list[str]  # the names of the buffers that it takes


def folder() -> Path:
    """A subfolder, so that clearing it cannot touch other files in a folder that the user chose."""
    root = os.environ.get("RLRUN_CACHE_DIR") or platformdirs.user_cache_dir("rlrun")
    return Path(root).absolute() / "rlrun-graphs"


def _graphs() -> list[Path]:
    return [manifest.parent for manifest in folder().glob(f"*/{MANIFEST}")]


def _size(graph: Path) -> int:
    return sum(file.stat().st_size for file in graph.iterdir())


def usage() -> tuple[int, int]:
    """The number of graphs, and their bytes."""
    graphs = _graphs()
    return len(graphs), sum(map(_size, graphs))


def clear() -> None:
    shutil.rmtree(folder(), ignore_errors=True)


def lock(name: str) -> BaseFileLock:
    return file_lock(folder() / "locks" / name)


def _digest(graph: Graph) -> str:
    content = json.dumps(graph.inputs).encode() + graph.program + graph.library.read_bytes()
    return hashlib.sha256(content).hexdigest()


def publish(key: str, graph: Graph, work: Path) -> None:
    """File a copy with a checksum. It is drafted in `work` and appears in one step, in place of any
    damaged one."""
    with lock("changes"):
        if lookup(key):
            return
        draft = work / key
        draft.mkdir()
        shutil.copy(graph.library, draft / LIBRARY)
        (draft / PROGRAM).write_bytes(graph.program)
        manifest = {"inputs": graph.inputs, "sha256": _digest(graph)}
        (draft / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
        shutil.rmtree(folder() / key, ignore_errors=True)
        draft.rename(folder() / key)


def lookup(key: str) -> Graph | None:
    """Nothing, if the graph is missing or damaged."""
    place = folder() / key
    try:
        manifest = json.loads((place / MANIFEST).read_text(encoding="utf-8"))
        graph = Graph(place / LIBRARY, (place / PROGRAM).read_bytes(), manifest["inputs"])
        if manifest["sha256"] != _digest(graph):
            return None
    except (OSError, ValueError, KeyError, TypeError):
        return None
    with suppress(OSError):  # a read-only cache is never trimmed either
        os.utime(place)
    return graph


def first(pattern: str) -> Graph | None:
    """Of those whose keys match."""
    graphs = (lookup(place.name) for place in sorted(folder().glob(pattern)))
    return next(filter(None, graphs), None)


def failure_log(key: str) -> Path:
    """Exists if building this graph has failed."""
    return folder() / "failures" / f"{key}.log"


def alias(key: str, graph: Graph) -> None:
    """File a cached graph under a further key, if the cache can be written."""
    with suppress(OSError), tempfile.TemporaryDirectory("", "building-", folder()) as work:
        publish(key, graph, Path(work))


def trim(limit_bytes: int = LIMIT_BYTES) -> None:
    """Drop the graphs that were used longest ago, until the rest fit."""
    total = 0
    with lock("changes"):
        for graph in sorted(_graphs(), key=lambda graph: graph.stat().st_mtime, reverse=True):
            total += _size(graph)
            if total > limit_bytes:
                shutil.rmtree(graph, ignore_errors=True)
