"""summary.json: how a run stands, and how it ended."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, get_args

from rlrun.records.files import replacing

Status = Literal["running", "finished", "diverged", "interrupted", "failed"]
Cause = Literal[
    "overflow",  # weights, actions or metrics are not finite
    "env_not_finite",  # an observation, a reward or an evaluation's return is not
    "exception",  # in the env, the trainer or the evaluation
    "write_error",
    "refusal",
]

SUMMARY_FILE = "summary.json"
COUNTS = ("seed", "steps", "episodes")
OPTIONAL_NUMBERS = ("train_return_mean", "eval_return_mean", "solved_at_step")


@dataclass(frozen=True)
class Figures:
    """The numbers by which a short run can be compared with a textbook's."""

    returns: list[float]  # of the first episodes, at most 100
    last_five_mean: float | None
    first_deltas: list[float]
    mean_actor_grad_norm: float | None


@dataclass(frozen=True)
class Diagnosis:
    """Something that went wrong in a run."""

    name: str
    evidence: str
    override: str  # to try next


@dataclass(frozen=True)
class Summary:
    status: Status
    seed: int
    steps: int = 0
    episodes: int = 0
    train_return_mean: float | None = None  # the running mean that `solved` watches
    eval_return_mean: float | None = None
    eval_return_std: float | None = None
    solved_at_step: int | None = None
    solved_at_episode: int | None = None
    train_seconds: float = 0.0
    steps_per_second: float = 0.0
    engine: str | None = None
    device: str | None = None
    error: str | None = None  # why the run diverged or failed
    cause: Cause | None = None  # the kind of that error
    # Facts about the trainer. They are None before it is built, and in a summary from before 0.3.0.
    has_critic_rate: bool | None = None  # the critic has an optimizer apart from the actor's
    actor_uses_critic: bool | None = None  # False if the critic only observes
    inexact: list[str] = field(default_factory=list)  # how resuming may have changed its course
    figures: Figures | None = None
    diagnoses: list[Diagnosis] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def is_over(self) -> bool:
        """A run that diverged would only do so again. One that failed may yet get further."""
        return self.status in ("finished", "diverged")

    def write(self, folder: Path) -> None:
        """Replace the folder's summary in one step, so that a reader never sees half of one."""
        with replacing(folder / SUMMARY_FILE) as draft:
            draft.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Summary":
        """Raises OSError if it cannot be read, and ValueError if it is damaged in any way."""
        values = json.loads((folder / SUMMARY_FILE).read_text(encoding="utf-8"))
        with suppress(AttributeError, KeyError, TypeError):
            figures = values.pop("figures")
            if "cause" not in values:
                values["cause"] = _cause_in_words(values["status"], values.get("error"))
            diagnoses = [Diagnosis(**found) for found in values.pop("diagnoses", [])]
            summary = cls(**values, figures=figures and Figures(**figures), diagnoses=diagnoses)
            if (
                summary.status in get_args(Status)
                and all(isinstance(values[key], int) for key in COUNTS)
                and all(isinstance(values[key], int | float | None) for key in OPTIONAL_NUMBERS)
            ):
                return summary
        raise ValueError(f"{folder / SUMMARY_FILE} is not a run's summary")

    @classmethod
    def standing(cls, folder: Path, seed: int) -> "Summary":
        """A run without one counts as running: it has not started, or its checkpoint knows more."""
        try:
            return cls.read(folder)
        except (OSError, ValueError):
            return cls("running", seed)


def _cause_in_words(status: Status, error: str | None) -> Cause | None:
    """Before 0.3.0, only the error's advice told the two causes of divergence apart."""
    if status != "diverged":
        return None
    return "overflow" if "optimizer.lr" in str(error) else "env_not_finite"
