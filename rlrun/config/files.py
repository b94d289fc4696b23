"""Where the config files are, how their text is read, and what their top comments say."""

from itertools import takewhile
from pathlib import Path

from rlrun.config.presets import CONF as CONF
from rlrun.errors import Refusal

ACTIONS = "Actions:"
MAX_BYTES = 2**20
DATA_ADVICE = "Keep large data in a file of its own, and pass its path."


def config_folder(typed: str, flag: str) -> Path:
    folder = Path(typed).expanduser().resolve()
    if not folder.is_dir():
        raise Refusal(f"{flag} {typed}: there is no such folder.")
    return folder


def read_text(file: Path, limit: int = MAX_BYTES) -> str:
    try:
        if file.stat().st_size > limit:
            raise Refusal(f"{file} is larger than the limit of {limit >> 20} MiB. {DATA_ADVICE}")
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(
            f"{file} is not UTF-8 text (it may be UTF-16 or a Windows code page). Save it as UTF-8."
        ) from None
    except OSError as error:
        raise Refusal(f"{file} cannot be read: {error.strerror}.") from None


def description(file: Path) -> str:
    return " ".join(line for line in _top_comments(file) if not line.startswith(("@", ACTIONS)))


def actions(file: Path) -> list[str]:
    """The action spaces in an algo's `# Actions:` line; none if it has no such line."""
    lines = [line.removeprefix(ACTIONS) for line in _top_comments(file) if line.startswith(ACTIONS)]
    return [name.strip() for line in lines for name in line.split(",")]


def _top_comments(file: Path) -> list[str]:
    lines = read_text(file).strip().splitlines()
    return [line.lstrip("# ").strip() for line in takewhile(lambda line: line[:1] == "#", lines)]
