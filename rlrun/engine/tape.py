"""Records the calls into torch's operators that an entry makes, backward passes included.

A tape is what the entry computes in this process, whatever its code has read or imported. It holds
nothing of that code, so it can be hashed into a key, and compiled by another process.
"""

import inspect
import linecache
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tag, Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from rlrun.engine.program import address
from rlrun.usercode.blame import BrokenRule, Line, running_line

aten = torch.ops.aten
CONVERSIONS = (Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__)
READS = "a tensor's value is read into Python, as by .item(), float(), .numpy() or an if"


@dataclass(frozen=True)
class Value:
    """A tensor on a tape."""

    number: int
    base: int  # the number of the first value in the same memory, of which this is a view
    shape: tuple[int, ...]
    dtype: torch.dtype


class Operation(NamedTuple):
    name: str  # in torch.ops
    args: Any
    kwargs: dict[str, Any]
    results: list[Value]
    written: list[Value]  # in place


@dataclass
class Tape:
    inputs: dict[str, Value] = field(default_factory=dict)  # the buffers that it uses, by name
    constants: dict[Value, Tensor] = field(default_factory=dict)  # other tensors that it uses
    operations: list[Operation] = field(default_factory=list)
    lines: list[Line | None] = field(default_factory=list)  # of users' code, for each operation
    has_stored_constants: bool = False  # not literals, but tensors that were made before the call

    def written(self) -> list[str]:
        bases = {value.base for operation in self.operations for value in operation.written}
        return [name for name, value in self.inputs.items() if value.base in bases]

    def replay(self, *inputs: Tensor) -> None:
        tensors = dict(zip(self.inputs.values(), inputs, strict=True))
        tensors |= {value: aten.lift_fresh_copy(t) for value, t in self.constants.items()}
        for name, args, kwargs, results, _ in self.operations:
            space, operator, overload = name.split(".")
            function = getattr(getattr(getattr(torch.ops, space), operator), overload)
            args, kwargs = swap((args, kwargs), Value, tensors.__getitem__)
            tensors.update(zip(results, leaves(function(*args, **kwargs), Tensor), strict=True))


def swap(tree: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(tree, list | tuple):
        return [swap(each, kind, change) for each in tree]
    if isinstance(tree, dict):
        return {key: swap(each, kind, change) for key, each in tree.items()}
    return change(tree) if isinstance(tree, kind) else tree


def leaves(tree: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    swap(tree, kind, found.append)
    return found


def record(entry: nn.Module, seen: Callable[[Value, Tensor], None] | None = None) -> Tape:
    """Calls the entry once. Raises `BrokenRule` if a tape could not stand in for it."""
    recorder = _Recorder(dict(entry.named_buffers()), seen)
    try:
        with _Conversions(recorder), recorder:
            entry()
    except BrokenRule as broken:
        if isinstance(broken.tensor, Tensor) and (value := recorder.values.get(broken.tensor)):
            broken.line = recorder.made_at.get(value) or broken.line
        raise
    return recorder.tape


class _Recorder(TorchDispatchMode):
    def __init__(
        self, buffers: Mapping[str, Tensor], seen: Callable[[Value, Tensor], None] | None
    ) -> None:
        super().__init__()
        self.tape, self.buffers, self.seen = Tape(), buffers, seen
        self.names = {id(buffer): name for name, buffer in buffers.items()}
        self.owners = {address(buffer): buffer for buffer in buffers.values()}
        self.values: Any = WeakIdKeyDictionary()
        self.made_at: dict[Value, Line | None] = {}
        self.count = 0
        self.varying: set[int] = set()  # the bases that depend on a buffer
        self.stored: set[int] = set()  # the bases of constants that outlive the call
        self.may_read = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else torch imports Dynamo, which takes a second

    def add(self, tensor: Tensor, base: int | None = None) -> Value:
        self.count += 1
        value = Value(self.count, base or self.count, tuple(tensor.shape), tensor.dtype)
        self.values[tensor] = value
        return value

    def value_of(self, tensor: Tensor, literal: bool = False) -> Value:
        if value := self.values.get(tensor):
            return value
        if name := self.names.get(id(tensor)):
            value = self.tape.inputs[name] = self.add(tensor)
            self.varying.add(value.base)
        elif (owner := self.owners.get(address(tensor))) is not None:  # a view, made earlier
            whole, start = self.value_of(owner), tensor.storage_offset() - owner.storage_offset()
            value = self.add(tensor, whole.base)
            view = [whole, list(tensor.shape), list(tensor.stride()), start]
            self.append(Operation(str(aten.as_strided.default), view, {}, [value], []))
        else:
            value = self.add(tensor)
            self.tape.constants[value] = tensor.detach().clone()
            if not literal:
                self.stored.add(value.base)
                self.tape.has_stored_constants = True
        return value

    def append(self, operation: Operation) -> None:
        self.tape.operations.append(operation)
        self.tape.lines.append(line := running_line())
        self.made_at |= dict.fromkeys(operation.results, line)

    def refuse_reading(self, values: list[Value], what: str) -> None:
        varies = any(value.base in self.varying for value in values)
        if varies and not (self.may_read or _only_shows_or_validates()):
            raise BrokenRule(3, what)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "profiler":
            return func(*args, **kwargs)
        if func is aten.lift_fresh.default:
            self.value_of(args[0], literal=True)
            return args[0]
        given = leaves((args, kwargs), Tensor)
        recorded = swap((args, kwargs), Tensor, self.value_of)
        read = leaves(recorded, Value)
        written = [self.values[tensor] for tensor in _written(func, args, kwargs)]
        if any(value.base in self.stored for value in written):
            raise BrokenRule(2, "a tensor that is not a buffer is changed in place")
        if Tag.data_dependent_output in func.tags:
            self.refuse_reading(read, READS)
            return func(*args, **kwargs)
        if Tag.dynamic_output_shape in func.tags:
            masks = [value for value in read[1:] if value.dtype in (torch.bool, torch.uint8)]
            deciding = masks if func is aten.index.Tensor else read
            if kwargs.get("output_size") is None:
                self.refuse_reading(deciding, "a shape depends on a tensor's values")
        before = torch.get_rng_state() if Tag.nondeterministic_seeded in func.tags else None
        result = func(*args, **kwargs)
        if before is not None and (
            leaves((args, kwargs), torch.Generator) or not before.equal(torch.get_rng_state())
        ):
            raise BrokenRule(4, "random numbers are drawn from a torch generator")
        bases = {address(tensor): value.base for tensor, value in zip(given, read, strict=True)}
        made = leaves(result, Tensor)
        results = [self.add(tensor, bases.get(address(tensor))) for tensor in made]
        if any(value.base in self.varying for value in read):
            self.varying.update(value.base for value in results + written)
        self.append(Operation(str(func), *recorded, results, written))  # type: ignore[call-arg]
        for value, tensor in zip(results, made, strict=True) if self.seen else ():
            self.seen(value, tensor)  # type: ignore[misc]
        return result


def _written(func: Any, args: Any, kwargs: Mapping[str, Any]) -> Iterator[Tensor]:
    if func._schema.is_mutable and Tag.inplace_view not in func.tags:
        for index, each in enumerate(func._schema.arguments):
            if each.alias_info and each.alias_info.is_write:
                yield from leaves(args[index] if index < len(args) else kwargs[each.name], Tensor)


def _only_shows_or_validates() -> bool:
    """A value that is read to be printed, or by torch.distributions' checks, changes nothing."""
    line = running_line()
    if line and linecache.getline(*line).lstrip().startswith("print("):
        return True
    frames = traceback.walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__") for frame, _ in frames)
    return any(module in ("torch.distributions.distribution", "pdb") for module in modules)


class _Conversions(TorchFunctionMode):
    """Sees the reads that reach no operator, and the functions whose own reads do no harm."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder, kwargs = self.recorder, kwargs or {}
        if func in CONVERSIONS:
            value = recorder.values.get(args[0])
            if value or id(args[0]) in recorder.names:
                recorder.refuse_reading([value or recorder.value_of(args[0])], READS)
        checks_range = func is nn.functional.one_hot and len(args) + len(kwargs) > 1
        recorder.may_read = checks_range or func in (Tensor.__repr__, Tensor.__format__)
        try:
            return func(*args, **kwargs)
        finally:
            recorder.may_read = False
