"""Writes TensorBoard's event files directly: no thread, and many values in one record."""

import json
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_FLOAT, DT_STRING
from tensorboard.plugins.custom_scalar import metadata as custom_scalars
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from rlrun.records import dashboard
from rlrun.records.files import GrowingFile, Mark, generations, next_generation

HPARAMS_TAG = "_hparams_/session_start_info"  # TensorBoard's module for it is slow to import
BAND_FILE = "events.out.tfevents.mean"
FILE_VERSION = "brain.Event:2"


class Histogram(NamedTuple):
    samples: float
    total: float
    squares: float
    lowest: float
    highest: float
    upper_edges: list[float]
    counts: list[int]


def checksum(data: bytes) -> bytes:
    """The masked CRC-32C of the TFRecord format."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Leaves by dotted key."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


class EventWriter:
    def __init__(self, file: GrowingFile) -> None:
        self.file = file

    def _write(self, event: Event) -> None:
        data = event.SerializeToString()
        length = struct.pack("<Q", len(data))
        self.file.write(length + checksum(length) + data + checksum(data))

    def point(self, step: int, values: Mapping[str, float | Histogram]) -> None:
        event = Event(wall_time=time.time(), step=step)
        add = event.summary.value.add
        for tag, value in values.items():
            if isinstance(value, Histogram):
                histogram = add(tag=tag).histo
                histogram.num, histogram.sum, histogram.sum_squares = value[:3]
                histogram.min, histogram.max = value.lowest, value.highest
                histogram.bucket_limit.extend(value.upper_edges)
                histogram.bucket.extend(value.counts)
            else:
                add(tag=tag, simple_value=value)
        self._write(event)

    def begin(self, config: Mapping[str, Any]) -> None:
        """The file's version, the run's HParams, its config as text, and the dashboard. No list of
        columns is written, so TensorBoard shows the keys and metrics of all runs."""
        self._write(Event(wall_time=time.time(), file_version=FILE_VERSION))
        data = HParamsPluginData()
        for key, value in flatten(config):
            cell = data.session_start_info.hparams[key]
            if isinstance(value, int | float) and not isinstance(value, bool):
                cell.number_value = value
            else:
                cell.string_value = value if isinstance(value, str) else json.dumps(value)
        content = data.SerializeToString(deterministic=True)
        empty = TensorProto(dtype=DT_FLOAT, tensor_shape={"dim": [{"size": 0}]})
        self._note(HPARAMS_TAG, "hparams", empty, content)
        # Indented lines are Markdown's code block, in which users' text stays text.
        lines = [f"    {k}: {json.dumps(v, ensure_ascii=False)}" for k, v in flatten(config)]
        self._note("config", "text", _string("\n".join(lines).encode(errors="replace")))
        self.layout(dashboard.run_layout())

    def restart(self) -> None:
        """Makes TensorBoard purge every step. It ignores the first start that it sees."""
        self._write(Event(wall_time=time.time(), file_version=FILE_VERSION))
        for _ in range(2):
            self._write(Event(wall_time=time.time(), session_log={"status": SessionLog.START}))

    def layout(self, layout: Layout) -> None:
        tensor = _string(layout.SerializeToString(deterministic=True))
        self._note(custom_scalars.CONFIG_SUMMARY_TAG, custom_scalars.PLUGIN_NAME, tensor)

    def _note(self, tag: str, plugin: str, tensor: TensorProto, content: bytes = b"") -> None:
        event = Event(wall_time=time.time())
        data = event.summary.value.add(tag=tag, tensor=tensor).metadata.plugin_data
        data.plugin_name, data.content = plugin, content
        self._write(event)


def open_events(file: Path, mark: Mark) -> GrowingFile:
    """The event file, without whatever was written after `mark`.

    An open TensorBoard keeps its offset in a file, so records are never dropped in place. The rest
    moves to a later name, which TensorBoard reads from the start, after a small file that tells it
    to forget what it has shown.
    """
    latest = generations(file)[-1]
    if latest.exists() and latest.stat().st_size > mark[0]:
        restart = GrowingFile(latest.with_name(f"{latest.name}-restart"))  # sorts between the two
        with restart.stream:
            EventWriter(restart).restart()
        next_generation(file, mark[0])
    *earlier, latest = generations(file)
    _empty(earlier)
    return GrowingFile(latest, mark)


def _empty(files: Iterable[Path]) -> None:
    """If they were deleted, TensorBoard's Python loader would never move on to the next."""
    for file in files:
        file.write_bytes(b"")


def write_band(folder: Path, trained_steps: int, points: Iterable[tuple[int, ...]]) -> None:
    """A run of (step, mean, low, high), in place of any earlier one. It has no HParams.

    A TensorBoard that is already open reads no file twice, so a later band has a later name.
    """
    folder.mkdir(parents=True, exist_ok=True)
    _empty(folder.glob(f"{BAND_FILE}.*"))
    file = GrowingFile(folder / f"{BAND_FILE}.{trained_steps:015}")
    with file.stream:
        writer = EventWriter(file)
        writer.restart()
        writer.layout(dashboard.sweep_layout())
        for step, *values in points:
            writer.point(step, dict(zip(dashboard.BAND_TAGS, values, strict=True)))


def _string(content: bytes) -> TensorProto:
    return TensorProto(dtype=DT_STRING, string_val=[content])
