"""Entries on a GPU, as written or captured in CUDA graphs.

Every buffer gets a twin on the device, and copies of the entries work on those. Envs, records and
checkpoints go on using the originals, so nothing outside this file knows about the device.
"""

import copy
import gc
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.backends import cudnn

from rlrun.engine.runner import Call, Entry, Rows, Runner

WARMUP_CALLS = 3  # libraries set themselves up in their first calls, which a capture forbids


def has_gpu() -> bool:
    """Unlike `is_available`, this leaves the driver alone, so workers can still be forked."""
    return torch.cuda.device_count() > 0


class OnDevice(Runner):
    def __init__(self, entries: Mapping[str, Entry], device: str) -> None:
        super().__init__(entries)
        self.device, self.is_cuda = device, torch.device(device).type == "cuda"
        buffers = {id(b): b for entry in entries.values() for b in entry.buffers()}
        self.twins = {
            key: buffer.detach().to(device, copy=True).requires_grad_(buffer.requires_grad)
            for key, buffer in buffers.items()
        }
        copies = copy.deepcopy(dict(entries), dict(self.twins))  # the memo puts the twins in
        self.exchanges = {n: _Exchange(self, entry, copies[n]) for n, entry in entries.items()}
        self.calls = {n: partial(each.around, each.on_device) for n, each in self.exchanges.items()}

    def capture(self) -> None:
        """From now on each call is one launch, its transfers included. Capturing learns, even if
        it then fails, so the buffers must be uploaded again."""
        gc.collect()  # freeing an earlier graph in the middle of a capture would spoil it
        graphs = {name: _graph_of(each.on_device) for name, each in self.exchanges.items()}
        self.calls = {n: partial(self.exchanges[n].around, run) for n, run in graphs.items()}
        self.engine = "compiled"

    def pause(self, member: int, buffers: Sequence[Tensor]) -> None:
        super().pause(member, [self.twins[id(buffer)] for buffer in buffers])

    def upload(self, buffers: Iterable[Tensor], rows: Rows | None = None) -> None:
        index = rows and torch.from_numpy(rows())
        for buffer in buffers:
            twin = self.twins[id(buffer)].detach()
            if index is None:
                twin.copy_(buffer.detach())
            else:
                twin.index_copy_(1, index.to(twin.device), buffer[:, index].to(twin.device))

    def download(self, buffers: Iterable[Tensor]) -> None:
        for buffer in buffers:
            buffer.detach().copy_(self.twins[id(buffer)].detach())


class _Exchange:
    """One entry's traffic. It passes through pinned memory, as a graph's transfers must."""

    def __init__(self, runner: OnDevice, entry: Entry, twin: Entry) -> None:
        def staged(buffers: list[Tensor]) -> list[tuple[Tensor, Tensor, Tensor]]:
            stages = [b.clone().pin_memory() if runner.is_cuda else b.clone() for b in buffers]
            return [(b, s, runner.twins[id(b)]) for b, s in zip(buffers, stages, strict=True)]

        self.forward = twin.forward
        self.received, self.returned = staged(entry.received()), staged(entry.returned())
        self.before = [(stage.numpy(), host.numpy()) for host, stage, _ in self.received]
        self.after = [(host.numpy(), stage.numpy()) for host, stage, _ in self.returned]
        self.wait: Call = torch.cuda.synchronize if runner.is_cuda else torch.cpu.synchronize

    def on_device(self) -> None:
        for _, stage, twin in self.received:
            twin.copy_(stage, non_blocking=True)
        # The same command should give the same bits, and fp32 should mean fp32.
        with cudnn.flags(cudnn.enabled, benchmark=False, deterministic=True, allow_tf32=False):
            self.forward()
        for _, stage, twin in self.returned:
            stage.copy_(twin, non_blocking=True)

    def around(self, run: Call) -> None:
        for stage, host in self.before:
            stage[...] = host
        run()
        self.wait()
        for host, stage in self.after:
            host[...] = stage


def _graph_of(run: Call) -> Call:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # also leaves the stream after a capture that fails
        for _ in range(WARMUP_CALLS):
            run()
        stream.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            run()
    return graph.replay
