"""The one error that users are meant to read."""

import difflib
from collections.abc import Iterable


class Refusal(Exception):
    """A request that cannot work. The message names the cause and the fix."""


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence with the valid name nearest to a mistyped one, or nothing if none is near."""
    by_lowercase = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=1, cutoff=0.5)
    return f" Did you mean {by_lowercase[nearest[0]]}?" if nearest else ""
