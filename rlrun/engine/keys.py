"""A graph's cache key: a digest of everything that can change what it computes."""

import hashlib
import inspect
import pickle
import platform
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

import torch
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]
from torch import Tensor, nn
from torch.fx import GraphModule

PACKAGE = Path(__file__).parent.parent
TRACED_FOLDERS = ("algos", "models", "training", "engine")
LIBRARY_FOLDERS = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]


def graph_key(name: str, entry: nn.Module, structure: str, user_classes: Iterable[type]) -> str:
    """Known without tracing. `structure` holds the settings that are traced as constants; all
    others are buffers."""
    buffers = [(n, _layout(buffer)) for n, buffer in entry.named_buffers()]
    return _digest(
        name, structure, buffers, _own_source(TRACED_FOLDERS), _user_source(user_classes)
    )


def traced_key(module: GraphModule, inputs: Iterable[Tensor]) -> str:
    literals = [getattr(module, str(n.target)) for n in module.graph.find_nodes(op="get_attr")]
    values = [(literal.dtype, literal.tolist()) for literal in literals]
    return _digest(module.code, values, list(map(_layout, inputs)), _own_source(("engine",)))


def _layout(tensor: Tensor) -> object:
    return tensor.shape, tensor.stride(), tensor.dtype


def _digest(*parts: object) -> str:
    cpu = (platform.machine(), sorted(flag for flag, has in __cpu_features__.items() if has))
    machine = (torch.__version__, torch.__file__, torch.get_num_threads(), cpu)
    return hashlib.sha256(repr((parts, machine)).encode()).hexdigest()[:32]


@cache
def _own_source(folders: tuple[str, ...]) -> str:
    files = sorted(file for folder in folders for file in (PACKAGE / folder).glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _user_source(classes: Iterable[type]) -> list[tuple[str, str]]:
    """The source of the classes' modules, and of the user's modules that those refer to."""
    pending = [sys.modules[base.__module__] for cls in classes for base in cls.__mro__]
    sources: dict[str, str] = {}
    while pending:
        module = pending.pop()
        if module.__name__ in sources or module.__name__.partition(".")[0] in ("rlrun", "torch"):
            continue
        if module.__name__ in sys.stdlib_module_names:
            continue
        sources[module.__name__] = inspect.getsource(module) + _constants(module)
        pending += filter(_is_users, map(inspect.getmodule, list(vars(module).values())))  # type: ignore[arg-type]
    return sorted(sources.items())


def _constants(module: ModuleType) -> str:
    """Values that it may have imported or computed, which its own source does not show."""
    digest = hashlib.sha256()
    for name, value in vars(module).items():
        if not name.startswith("__"):
            with suppress(Exception):  # modules, open files and the like hold no setting
                digest.update(pickle.dumps((name, _content(value))))
    return digest.hexdigest()


def _content(value: object) -> object:
    """A pickled tensor would hold its address."""
    return value.tolist() if isinstance(value, Tensor) else value


def _is_users(module: ModuleType | None) -> bool:
    file = getattr(module, "__file__", None) or ""
    return file.endswith(".py") and not file.startswith(tuple(LIBRARY_FOLDERS))
