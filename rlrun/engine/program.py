"""A compiled graph as instructions on fixed memory: saved once, and bound to each member's rows.

Nothing is allocated or looked up while it runs. A graph of small networks is a single instruction.
"""

import ctypes
import io
import operator
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from rlrun.engine.runner import Call


class Instruction(NamedTuple):
    """A call of one of torch's operators, or of the library's kernel of that name."""

    function: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    result: Any = None  # where the result belongs, unless the function writes in place


def address(tensor: Tensor) -> int:
    """The same for all views of a tensor."""
    return tensor.untyped_storage()._cdata


def dump(
    instructions: Sequence[Instruction], inputs: Sequence[Tensor], literals: set[int]
) -> bytes:
    """Only literals, given by address, keep their values. Other tensors are inputs or scratch."""
    numbers = {address(tensor): number for number, tensor in enumerate(inputs)}
    assert len(numbers) == len(inputs), "two buffers share their memory"

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: Any) -> object:
            if isinstance(obj, torch._ops.OpOverload):
                return str(obj)
            if not isinstance(obj, Tensor) or address(obj) in literals:
                return None
            number = numbers.setdefault(address(obj), len(numbers))
            start = inputs[number].storage_offset() if number < len(inputs) else 0
            view = (obj.shape, obj.stride(), obj.storage_offset() - start)
            return number, obj.untyped_storage().nbytes(), obj.dtype, view

    Pickler(stream := io.BytesIO()).dump(list(instructions))
    return stream.getvalue()


def load(program: bytes, library: Path, members: Sequence[Sequence[Tensor]]) -> list[list[Call]]:
    """The calls for each member's inputs. Members share the scratch memory, which so stays in the
    core's cache."""
    kernels = ctypes.PyDLL(str(library))
    scratch: dict[int, Tensor] = {}

    class Unpickler(pickle.Unpickler):
        inputs: Sequence[Tensor]

        def persistent_load(self, reference: Any) -> object:
            if isinstance(reference, str):
                return operator.attrgetter(reference)(torch.ops)
            number, size, dtype, (shape, strides, offset) = reference
            if number < len(self.inputs):
                base = self.inputs[number]
            elif (base := scratch.get(number)) is None:
                base = scratch[number] = torch.empty(size, dtype=torch.uint8)
            return base.view(dtype).as_strided(shape, strides, base.storage_offset() + offset)

    calls = []
    for inputs in members:
        reader = Unpickler(io.BytesIO(program))
        reader.inputs = inputs
        calls.append([_bind(instruction, kernels) for instruction in reader.load()])
    return calls


def bind_kernel(kernels: ctypes.CDLL, name: str, tensors: Sequence[Tensor]) -> Call:
    kernel = kernels[name]
    kernel.restype = ctypes.c_char_p
    pointers = (ctypes.c_void_p * len(tensors))(*(tensor.data_ptr() for tensor in tensors))
    pointers.tensors = tensors  # type: ignore[attr-defined]  # keeps their memory alive

    def run() -> None:
        if error := kernel(pointers):
            raise RuntimeError(error.decode())

    return run


def _bind(instruction: Instruction, kernels: ctypes.CDLL) -> Call:
    function, args, kwargs, result = instruction
    if isinstance(function, str):
        return bind_kernel(kernels, function, args)
    if result is None:
        return lambda: function(*args, **kwargs)
    places = tree_leaves(result)

    def run() -> None:
        for place, value in zip(places, tree_leaves(function(*args, **kwargs)), strict=True):
            if place is not None:
                place.copy_(value)

    return run
