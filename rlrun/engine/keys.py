"""A graph's cache key: a digest of everything that can change what it computes."""

import hashlib
import platform
from functools import cache
from pathlib import Path

import torch
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]
from torch import Tensor, nn

from rlrun.engine.compiler import compiler_identity
from rlrun.engine.tape import Tape
from rlrun.usercode.modules import PACKAGE


def source_key(name: str, entry: nn.Module, structure: str) -> str:
    """For rlrun's own code, known without tracing. `structure` holds the settings that are traced
    as constants; all others are buffers."""
    return _key(name, structure, [(n, _layout(buffer)) for n, buffer in entry.named_buffers()])


def traced_key(tape: Tape, entry: nn.Module) -> str:
    """For any code."""
    inputs = [(name, value, entry.get_buffer(name).stride()) for name, value in tape.inputs.items()]
    constants = [(value, tensor.tolist()) for value, tensor in tape.constants.items()]
    return _key(inputs, constants, tape.operations)


def any_build(key: str, any_threads: bool = False) -> str:
    """A pattern for the same graph from any compiler."""
    return key.rsplit("-", 1 + any_threads)[0] + "-*"


def _layout(tensor: Tensor) -> object:
    return tensor.shape, tensor.stride(), tensor.dtype


def _key(*parts: object) -> str:
    cpu = (platform.machine(), sorted(flag for flag, has in __cpu_features__.items() if has))
    graph = _digest((parts, source_digest(PACKAGE), torch.__version__, torch.__file__, cpu))
    return f"{graph[:32]}-{torch.get_num_threads()}-{_digest(compiler_identity())[:8]}"


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()


@cache
def source_digest(package: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(package.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()
