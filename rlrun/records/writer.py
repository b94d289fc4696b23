"""The files that grow while a run trains: TensorBoard events, episodes.csv and the log."""

import platform
import time
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version

from rlrun.records.events import EventWriter, Histogram, open_events
from rlrun.records.files import GrowingFile, Mark
from rlrun.settings import Job

EPISODES_FILE = "episodes.csv"
EVENTS_FILE = "events.out.tfevents.rlrun"
LOG_FILE = "rlrun.log"


@cache
def library_versions() -> dict[str, str]:
    libraries = ("rlrun", "torch", "gymnasium", "numpy", "numba")
    return {"python": platform.python_version()} | {name: version(name) for name in libraries}


class RunWriter:
    def __init__(self, job: Job, marks: Mapping[str, Mark] | None) -> None:
        """Goes on from `marks`, dropping whatever was written after them; without, starts anew."""
        self.log_file = (job.folder / LOG_FILE).open("a", encoding="utf-8", buffering=1)
        self.files = {
            name: opener(job.folder / name, marks[name] if marks else (0, 0))
            for name, opener in ((EPISODES_FILE, GrowingFile), (EVENTS_FILE, open_events))
        }
        self.episodes, self.events = self.files[EPISODES_FILE], EventWriter(self.files[EVENTS_FILE])
        if not marks:
            self.episodes.write(b"step,episode,return,length\n")
            self.events.begin(job.config)
        self.ended_step = 0
        self.ended: list[tuple[float, int]] = []  # return and length of the episodes of that step

    def log(self, text: str) -> None:
        self.log_file.write(f"[{time.strftime('%Y-%m-%d %H:%M:%S')}] {text}\n")

    def episode(self, step: int, number: int, episode_return: float, length: int) -> None:
        self.episodes.write(b"%d,%d,%r,%d\n" % (step, number, episode_return, length))
        if step != self.ended_step:
            self._write_ended()
        self.ended_step = step
        self.ended.append((episode_return, length))

    def _write_ended(self) -> None:
        """A tag has one value per step, so episodes that end together are averaged."""
        if self.ended:
            mean_return, mean_length = (sum(x) / len(x) for x in zip(*self.ended, strict=True))
            values = {"return/train": mean_return, "episode/length": mean_length}
            self.events.point(self.ended_step, values)
            self.ended.clear()

    def point(self, step: int, values: Mapping[str, float | Histogram]) -> None:
        self._write_ended()
        self.events.point(step, values)

    def flush(self) -> None:
        self._write_ended()
        for file in self.files.values():
            file.stream.flush()

    def marks(self) -> dict[str, Mark]:
        self._write_ended()
        return {name: file.mark() for name, file in self.files.items()}

    def close(self) -> None:
        with ExitStack() as stack:  # closes them all, even if the disk is full
            for stream in (self.log_file, *(file.stream for file in self.files.values())):
                stack.enter_context(stream)
            self._write_ended()
