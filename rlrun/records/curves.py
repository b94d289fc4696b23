"""Reads a run's scalars and episodes, also while it trains or after it was killed."""

import io
import os
import re
import struct
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from rlrun.errors import Refusal
from rlrun.records.events import checksum
from rlrun.records.files import generations
from rlrun.records.writer import EPISODES_FILE, EVENTS_FILE

EPISODE = np.dtype([("step", "i8"), ("episode", "i8"), ("return", "f8"), ("length", "i8")])
# A record: its length, that length's checksum, the event, and the event's checksum.
HEADER_BYTES, CHECKSUM_BYTES = 12, 4
BLOCK_BYTES = 2**18


class Curve(NamedTuple):
    steps: np.ndarray
    values: np.ndarray


NO_CURVE = Curve(np.zeros(0, int), np.zeros(0))


class Curves(dict[str, Curve]):
    """A curve for each scalar tag. `episodes` has a row of `EPISODE` for each training episode."""

    def __init__(self, curves: Mapping[str, Curve], episodes: np.ndarray) -> None:
        super().__init__(curves)
        self.episodes = episodes

    @classmethod
    def read(cls, folder: Path, tags: Collection[str] = ()) -> Self:
        """Naming `tags` is quicker than reading them all."""
        steps, values = defaultdict(list), defaultdict(list)
        for event in stream_events(folder, tags):
            for value in event.summary.value:
                tag = value.tag
                if (not tags or tag in tags) and value.HasField("simple_value"):
                    steps[tag].append(event.step)
                    values[tag].append(value.simple_value)
        curves = {tag: Curve(np.array(steps[tag]), np.array(values[tag])) for tag in sorted(steps)}
        return cls(curves, read_episodes(folder))


def read_episodes(folder: Path) -> np.ndarray:
    return np.concatenate([np.zeros(0, EPISODE), *stream_episodes(folder)])


def stream_episodes(folder: Path) -> Iterator[np.ndarray]:
    """The whole rows below the header, a block at a time."""
    with _opened(folder / EPISODES_FILE) as file:
        if not file.readline().endswith(b"\n"):
            return
        while block := file.read(BLOCK_BYTES) + file.readline():
            try:
                if rows := block[: block.rfind(b"\n") + 1]:
                    yield np.loadtxt(io.BytesIO(rows), EPISODE, delimiter=",", ndmin=1)
            except ValueError:
                raise Refusal(f"{file.name} is damaged. Restore it from a copy.") from None
            if rows != block:  # the rest of that row may be on its way
                return


def stream_events(folder: Path, tags: Collection[str]) -> Iterator[Event]:
    """Those that mention any of the tags, up to the first record that is not whole."""
    mentions = re.compile("|".join(map(re.escape, tags)).encode()).search
    with _opened(generations(folder / EVENTS_FILE)[-1]) as file:
        read, left = file.read, os.fstat(file.fileno()).st_size
        while len(header := read(HEADER_BYTES)) == HEADER_BYTES:
            size = struct.unpack_from("<Q", header)[0] + CHECKSUM_BYTES
            if (left := left - HEADER_BYTES - size) < 0:
                return
            if mentions(content := read(size)):
                record = content[:-CHECKSUM_BYTES]
                if checksum(record) != content[-CHECKSUM_BYTES:]:
                    return
                yield Event.FromString(record)


def _opened(file: Path) -> BinaryIO:
    try:
        return file.open("rb")
    except OSError as error:
        raise Refusal(
            f"Cannot read {file}: {error.strerror}. Name the folder of one run that"
            " has started; a sweep's runs are the folders inside it."
        ) from None
