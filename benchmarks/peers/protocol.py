"""What the benchmark asks of a program and what it gets back. Both venvs import this."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

REPORT_FILE = "report.json"


@dataclass(frozen=True)
class Work:
    """What to train, in rlrun's words."""

    algo: str
    algo_settings: Mapping[str, float]
    env_id: str
    num_envs: int
    hidden: tuple[int, ...]
    activation: str
    optimizer: str
    max_grad_norm: float | None
    rates: tuple[float, ...]
    seeds: tuple[int, ...] = (0,)
    eval_episodes: int = 10  # once, after training
    experiment: str | None = None  # the rlrun recipe that the fields above describe, if any
    backend: str = "auto"
    network: str = "mlp"
    encoder: str | None = None  # an nn.Module before the hidden layers
    encoder_kwargs: Mapping[str, list[int]] = field(default_factory=dict)
    device: str = "cpu"
    cores: int = 1
    threads: int = 1  # for a peer; rlrun picks its own

    @property
    def shortest(self) -> int:
        """The steps in which each kind of update has run at least once."""
        warmup_steps = self.algo_settings.get("warmup_steps")
        return int(warmup_steps) + 16 if warmup_steps else 1

    @property
    def target_every_steps(self) -> int:
        """DQN's period between copies to the target network, in env steps."""
        settings = self.algo_settings
        return int(settings["target_every_updates"] * settings["rollout_steps"] * self.num_envs)

    @property
    def jobs(self) -> list[tuple[float, int]]:
        """The rate and seed of each run."""
        return [(rate, seed) for rate in self.rates for seed in self.seeds]


@dataclass(frozen=True)
class Request:
    work: Work
    steps: int  # of each job

    def to_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class Report:
    steps: int  # that were timed, over all jobs
    train_seconds: float  # the training loop, without start-up, first updates and evaluation
    eval_return: float  # the mean over jobs: evidence that the work was done

    @classmethod
    def read(cls, folder: Path) -> "Report":
        return cls(**json.loads((folder / REPORT_FILE).read_text(encoding="utf-8")))

    @classmethod
    def combine(cls, reports: list["Report"], processes: int) -> "Report":
        """One report for equal parts of a sweep, spread evenly over some processes."""
        return cls(
            steps=sum(report.steps for report in reports),
            train_seconds=sum(report.train_seconds for report in reports)
            / min(processes, len(reports)),
            eval_return=sum(report.eval_return for report in reports) / len(reports),
        )


def serve(train: Callable[[Request], Report]) -> None:
    """A peer's entry point: the request is its argument, the report goes to the working folder."""
    fields = json.loads(sys.argv[1])
    report = train(Request(work=Work(**fields.pop("work")), **fields))
    Path(REPORT_FILE).write_text(json.dumps(asdict(report)), encoding="utf-8")
