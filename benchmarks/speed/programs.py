"""How to start each kind of program on some work, and how to read its result."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from peers.protocol import Report, Request, Work

import rlrun
from speed.machine import PEER_PYTHON
from speed.rows import Figures
from speed.shell import RLRUN, ContenderError, Outcome, Shell


@dataclass(frozen=True)
class Peer:
    module: str  # in peers/
    compiles: bool = False

    @property
    def cache_name(self) -> str:
        return self.module

    def command(self, work: Work, steps: int) -> list[str]:
        return [str(PEER_PYTHON), "-m", f"peers.{self.module}", Request(work, steps).to_json()]

    def report(self, work: Work, folder: Path) -> Report:
        return Report.read(folder)


@dataclass(frozen=True)
class Rlrun:
    """The command line, with its default logging."""

    engine: str = "compiled"
    precision: str = "fp32"
    overrides: tuple[str, ...] = ()
    compiles = True

    @property
    def cache_name(self) -> str:
        return f"rlrun {self.precision}"

    def command(self, work: Work, steps: int) -> list[str]:
        return [*RLRUN, *self.arguments(work, steps)]

    def arguments(self, work: Work, steps: int) -> list[str]:
        # A steady rate takes several logged points, which a brief run of large networks lacks.
        period = min(1000, steps // 5) if steps > work.shortest else 1000
        return [
            *(["--multirun"] if len(work.jobs) > 1 else []),
            *recipe(work),
            f"optimizer.lr={','.join(map(str, work.rates))}",
            f"seed={','.join(map(str, work.seeds))}",
            f"total_steps={steps}",
            f"log.every_steps={period}",
            f"eval.episodes={work.eval_episodes}",
            "eval.every_steps=null",
            f"engine={self.engine}",
            f"precision={self.precision}",
            f"device={work.device}",
            *self.overrides,
        ]

    def report(self, work: Work, folder: Path) -> Report:
        # Jobs that trained together as one chunk report the same loop time.
        runs = summaries(folder, self.engine)
        chunks: dict[float, list[Path]] = {}
        for run, summary in runs.items():
            chunks.setdefault(summary["train_seconds"], []).append(run)
        reports = []
        for jobs in chunks.values():
            steps, seconds = steady_part(jobs[0], work.shortest)
            returns = [runs[job]["eval_return_mean"] for job in jobs]
            reports.append(Report(steps * len(jobs), seconds, float(np.mean(returns))))
        return Report.combine(reports, work.cores)


SB3 = Peer("with_sb3")


def summaries(folder: Path, engine: str = "auto") -> dict[Path, dict]:
    """Of the runs under `folder`. One that fell back to another engine is no measurement."""
    found = {path.parent: json.loads(path.read_bytes()) for path in folder.rglob("summary.json")}
    if engine != "auto" and any(summary["engine"] != engine for summary in found.values()):
        raise ContenderError(f"rlrun did not run on the {engine} engine")
    return found


def steady_part(run: Path, shortest: int) -> tuple[int, float]:
    """Steps and seconds after the first logged point that follows the first updates."""
    steps, rates = rlrun.read_curves(run)["perf/steps_per_second"]
    spans, later = np.diff(steps), steps[:-1] >= shortest
    return int(spans[later].sum()), float((spans / rates[1:])[later].sum())


def recipe(work: Work) -> list[str]:
    """The work as overrides, with no preset to change it."""
    if work.experiment:
        return [f"experiment={work.experiment}"]
    return [
        "preset=null",
        f"algo={work.algo}",
        *(f"algo.{name}={value}" for name, value in work.algo_settings.items()),
        f"env.id={work.env_id}",
        f"env.num_envs={work.num_envs}",
        *([f"env.backend={work.backend}"] if work.backend != "auto" else []),
        f"network={work.network}",
        *([f"network._target_={work.encoder}"] if work.encoder else []),
        *(f"network.kwargs.{name}={value}" for name, value in work.encoder_kwargs.items()),
        f"network.hidden={list(work.hidden)}",
        *([f"network.activation={work.activation}"] if work.hidden else []),
        f"optimizer={work.optimizer}",
        f"optimizer.max_grad_norm={work.max_grad_norm or 'null'}",
    ]


def launch(program: Rlrun | Peer, work: Work, steps: int, shell: Shell) -> Outcome:
    return shell.run(*program.command(work, steps), cores=work.cores, gpu=work.device == "cuda")


def timing(program: Rlrun | Peer, work: Work, steps: int, shell: Shell) -> Figures:
    """SB3 trains one job on each core, and its time is scaled up to the rest of a sweep."""
    sample = work
    if program == SB3 and len(work.jobs) > 1:
        sample = replace(work, rates=work.rates[:1], seeds=work.seeds[: work.cores])
    outcome = launch(program, sample, steps, shell)
    report = program.report(sample, outcome.folder)
    # A sample's processes would go on to the other jobs without starting again.
    start_seconds = outcome.seconds - report.train_seconds
    return {
        "seconds": start_seconds + report.train_seconds * len(work.jobs) / len(sample.jobs),
        "start_seconds": start_seconds,  # imports, compiling, first updates, evaluation and exit
        "rate": report.steps / report.train_seconds,
        "eval_return": report.eval_return,
    }


def whole(program: Rlrun | Peer, work: Work, steps: int, shell: Shell) -> Figures:
    """The command's time and memory, for runs too short to have a steady rate."""
    outcome = launch(program, work, steps, shell)
    if isinstance(program, Rlrun):
        summaries(outcome.folder, program.engine)
    return {"seconds": outcome.seconds, "peak_mib": outcome.peak_mib}
