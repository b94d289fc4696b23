"""Reads a run's scalars and episodes, also while it trains or after it was killed."""

import io
import re
import struct
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from rlrun.errors import Refusal
from rlrun.records.events import checksum
from rlrun.records.writer import EPISODES_FILE, EVENTS_FILE

EPISODE = np.dtype([("step", "i8"), ("episode", "i8"), ("return", "f8"), ("length", "i8")])
# A record: its length, that length's checksum, the event, and the event's checksum.
HEADER_BYTES, CHECKSUM_BYTES = 12, 4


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
        for event in _events(_content(folder / EVENTS_FILE), tags):
            for value in event.summary.value:
                tag = value.tag
                if (not tags or tag in tags) and value.HasField("simple_value"):
                    steps[tag].append(event.step)
                    values[tag].append(value.simple_value)
        curves = {tag: Curve(np.array(steps[tag]), np.array(values[tag])) for tag in sorted(steps)}
        return cls(curves, read_episodes(folder))


def read_episodes(folder: Path) -> np.ndarray:
    content = _content(folder / EPISODES_FILE)
    rows = content[content.find(b"\n") + 1 : content.rfind(b"\n") + 1]  # whole, below the header
    if not rows:
        return np.zeros(0, EPISODE)
    try:
        return np.loadtxt(io.BytesIO(rows), EPISODE, delimiter=",", ndmin=1)
    except ValueError:
        raise Refusal(f"{folder / EPISODES_FILE} is damaged. Restore it from a copy.") from None


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise Refusal(
            f"Cannot read {file}: {error.strerror}. Name the folder of one run that"
            " has started; a sweep's runs are the folders inside it."
        ) from None


def _events(content: bytes, tags: Collection[str]) -> Iterator[Event]:
    """Those that mention any of the tags, up to the first record that is not whole."""
    mentions = re.compile("|".join(map(re.escape, tags)).encode()).search
    start = HEADER_BYTES
    while start < len(content):
        end = start + struct.unpack_from("<Q", content, start - HEADER_BYTES)[0]
        if mentions(record := content[start:end]):
            if checksum(record) != content[end : end + CHECKSUM_BYTES]:
                return
            yield Event.FromString(record)
        start = end + CHECKSUM_BYTES + HEADER_BYTES
