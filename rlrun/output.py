"""What commands that write a file have in common: an extra, and a file that appears whole."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from rlrun.errors import Refusal
from rlrun.records.files import replacing

EXTRAS = {
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "slurm": ("submitit",),
    "tune": ("optuna",),
    "video": ("pygame", "imageio_ffmpeg"),
}


def require_extra(extra: str) -> None:
    for module in EXTRAS[extra]:
        if find_spec(module) is None:
            raise Refusal(
                f"This needs {module}, which is not installed."
                f' In the rlrun clone, run: pip install -e ".[{extra}]"'
            )


def own_text(file: Path, command: str) -> str:
    """Of a page or figure that the command is about to replace; empty if there is none."""
    text = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
    if text and not re.search(f'(content="|<dc:title>){command}["<]', text[:2000]):
        raise Refusal(f"{file} exists, and {command} did not write it. Choose another --out.")
    return text


@contextmanager
def drafting(file: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `file` only if all goes well."""
    try:
        if file.exists() and not file.is_file():
            raise Refusal(f"{file} is a folder or a device. Name a file.")
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file.absolute()) as draft:
            draft.touch()  # so that a place that cannot be written is found out first
            yield draft
    except OSError as error:
        raise Refusal(f"Cannot write {file}: {error.strerror}. Choose another place.") from None
