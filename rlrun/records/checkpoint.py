"""The checkpoint files: named arrays and a JSON header, in the safetensors format.

Reading one runs no code. A change to what they hold needs a new `FORMAT` and a migration.
"""

import errno
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rlrun.errors import Refusal
from rlrun.records.files import replacing
from rlrun.records.migration import Arrays, migrated_arrays, migrated_header, stored_name

FORMAT = 2
LATEST = Path("checkpoints/latest.safetensors")  # all that a run needs to go on
BEST = Path("checkpoints/best.safetensors")  # the learner at its best evaluation


def _crc(array: np.ndarray) -> int:
    return zlib.crc32(array.reshape(-1).view(np.uint8).data)


def write(file: Path, header: Mapping[str, Any], arrays: Arrays) -> None:
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    text = json.dumps({**header, "crc": {name: _crc(array) for name, array in arrays.items()}})
    metadata = {"format": str(FORMAT), "header": text, "crc": str(zlib.crc32(text.encode()))}
    file.parent.mkdir(exist_ok=True)
    with replacing(file, durable=True) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        try:
            save_file(arrays, draft, metadata)
        except SafetensorError as error:
            raise OSError(errno.EIO, str(error).rpartition("error: ")[2], str(file)) from error
        draft.chmod(mode)  # the library makes it private, whatever the umask


def remove_leftovers(folder: Path) -> None:
    """The drafts of a killed run, and its best policy if it has to start over."""
    for draft in (folder / LATEST).parent.glob("*.tmp*"):
        draft.unlink()
    if not (folder / LATEST).exists():
        (folder / BEST).unlink(missing_ok=True)


@dataclass(frozen=True)
class Checkpoint:
    file: Path
    header: dict[str, Any]
    version: int = FORMAT  # of its format

    @classmethod
    def open(cls, file: Path) -> "Checkpoint":
        """Reads the header only."""
        with _reading(file) as opened:
            metadata = opened.metadata()
            if (version := int(metadata["format"])) > FORMAT:
                raise Refusal(
                    f"{file} has format {version}, but this version of rlrun reads up "
                    f"to {FORMAT}. Upgrade rlrun."
                )
            if zlib.crc32(metadata["header"].encode()) != int(metadata["crc"]):
                raise ValueError("its header fails its checksum")
            return cls(file, migrated_header(json.loads(metadata["header"]), version), version)

    def stored_name(self, name: str) -> str:
        """The key in `arrays` of what has this name today."""
        return stored_name(name, self.version, self.header["crc"])

    def arrays(self, prefix: str = "") -> Arrays:
        """Those whose names start with `prefix`."""
        crcs = {name: crc for name, crc in self.header["crc"].items() if name.startswith(prefix)}
        with _reading(self.file) as opened:
            arrays = {name: opened.get_tensor(name) for name in crcs}
            for name, array in arrays.items():
                if _crc(array) != crcs[name]:
                    raise ValueError(f"{name} fails its checksum")
        arrays = migrated_arrays(arrays, self.version)
        return {name: array for name, array in arrays.items() if name.startswith(prefix)}


@contextmanager
def _reading(file: Path) -> Iterator[Any]:
    try:
        with safe_open(file, "numpy") as opened:
            yield opened
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise Refusal(
            f"{file} is damaged or unreadable ({error}). Restore it from a copy; if you delete "
            "it, rlrun resume starts an unfinished run over."
        ) from None
