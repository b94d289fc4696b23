"""The rules that users' trainers and networks must keep, and the line that breaks one."""

import inspect
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

from rlrun.errors import Refusal
from rlrun.usercode.modules import PACKAGE, is_users, load

RULES = {
    1: "Never reduce or mix over the member axis, the first: a loss is [member], a metric "
    "[member] or [member, sample]. Use batch.mean(x), or name the axis, as in x.mean(-1).",
    2: "Keep changing state in a trainer's nn.Buffer with a member axis, and change it in place. "
    "self.clock has the step counts.",
    3: "Keep shapes fixed, with no .item() and no branch on a tensor's value: use torch.where.",
    4: "Take random numbers from the noise argument, and in a trainer's __init__ from "
    "parts.generators, which has one for each member.",
}


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}"


class BrokenRule(Refusal):
    """Without a `line`, it is the one that made the `tensor`, or else the one that is running."""

    def __init__(self, rule: int, what: str, line: Line | None = None, tensor: Any = None) -> None:
        super().__init__(rule, what)
        self.rule, self.what, self.tensor = rule, what, tensor
        self.line = line or running_line()

    def __str__(self) -> str:
        return (
            f"{self.line or 'The trainer'} breaks rule {self.rule} of docs/extending.md: "
            f"{self.what}. {RULES[self.rule]}"
        )


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> Line | None:
    """Of users' code that rlrun has called. A script that calls rlrun is not at fault."""
    found = None
    for frame, number in frames:
        file = frame.f_code.co_filename
        if not found and is_users(frame.f_code):
            found = Line(file, number)
        elif found and file.startswith(str(PACKAGE)):
            return found
    return None


def running_line() -> Line | None:
    return _innermost(traceback.walk_stack(inspect.currentframe()))


def raising_line(error: BaseException) -> Line | None:
    return _innermost(reversed(list(traceback.walk_tb(error.__traceback__))))


def at_line(error: BaseException) -> str:
    return f" ({line})" if (line := raising_line(error)) else ""


@contextmanager
def no_exit() -> Iterator[None]:
    """Around users' code, whose sys.exit() would end the command as if all were well."""
    try:
        yield
    except SystemExit as error:
        raise exited(error) from error


def exited(error: SystemExit) -> Refusal:
    return Refusal(
        f"The trainer or network called sys.exit({error.code!r}){at_line(error)}. Remove the "
        "call: total_steps, max_episodes and solved.stop end a run."
    )


def import_target(target: str) -> Any:
    with no_exit():
        return load(target)
