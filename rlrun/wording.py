"""Numbers and keys as the terminal, folder names and the pages show them."""

from collections import Counter
from collections.abc import Iterable


def short_keys(keys: Iterable[str]) -> dict[str, str]:
    """Each key's last part, such as `lr`, or the whole key where that would be unclear."""
    endings = {key: key.rpartition(".")[2] for key in keys}
    uses = Counter(endings.values())
    return {
        key: key if uses[end] > 1 or end in ("id", "_target_") or end.isdigit() else end
        for key, end in endings.items()
    }


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float | None, decimals: int = 1) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"
