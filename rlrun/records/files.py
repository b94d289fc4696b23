"""Writing files so that a kill at any moment leaves them usable."""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

Mark = tuple[int, int]  # a file's length, and the CRC-32 of those bytes
GENERATION_DIGITS = 6


@contextmanager
def replacing(file: Path, durable: bool = False) -> Iterator[Path]:
    """A draft to write, which then takes the file's place in one step. If `durable`, it reaches the
    disk first, so that even a power cut leaves either the old file or the new one."""
    draft = file.with_name(f"{file.name}.tmp")
    try:
        yield draft
        if durable:
            with draft.open("rb+") as stream:
                os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def generations(file: Path) -> list[Path]:
    """The names that a growing file has had, oldest first: NAME, NAME.000001 and so on. The last
    holds all of its content."""
    return [file, *sorted(file.parent.glob(f"{file.name}.{'[0-9]' * GENERATION_DIGITS}"))]


def next_generation(file: Path, size: int) -> None:
    """Copies the file's first `size` bytes to its next name, in one step."""
    latest = generations(file)[-1]
    number = 1 if latest == file else int(latest.suffix[1:]) + 1
    draft = file.with_name(
        "generation.tmp"
    )  # a name that no reader of the file takes an interest in
    shutil.copyfile(latest, draft)
    with draft.open("rb+") as stream:
        stream.truncate(size)
        os.fsync(stream.fileno())
    draft.replace(f"{file}.{number:0{GENERATION_DIGITS}}")


def starts_as_marked(file: Path, mark: Mark) -> bool:
    file = generations(file)[-1]
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        start = stream.read(mark[0])
    return (len(start), zlib.crc32(start)) == tuple(mark)


class GrowingFile:
    """A file that is only appended to, and can be cut back to an earlier `mark`."""

    def __init__(self, file: Path, mark: Mark = (0, 0)) -> None:
        self.size, self.crc = mark
        self.stream = file.open("ab")
        self.stream.truncate(self.size)

    def write(self, data: bytes) -> None:
        self.stream.write(data)
        self.size += len(data)
        self.crc = zlib.crc32(data, self.crc)

    def mark(self) -> Mark:
        """Where it ends now. All before the mark is on the disk."""
        self.stream.flush()
        os.fsync(self.stream.fileno())
        return self.size, self.crc
