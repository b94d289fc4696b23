"""What rlrun costs outside its training loop, in time and in memory."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from peers.protocol import Work
from tables import Cells

from speed.programs import SB3, Rlrun, summaries, whole
from speed.rows import Contender, Figures, Records, Row, judged, ratios, spread
from speed.shell import RLRUN, ContenderError, Shell
from speed.works import A2C, DQN, PPO, sweep

BRIEF = replace(PPO, eval_episodes=1)
shortest = partial(whole, Rlrun(), BRIEF, 1)
FEW_JOBS, MANY_JOBS = 16, 1000
HYDRA_JOB_SECONDS = 0.13
CHECKPOINT_PERIOD = 60


@dataclass(frozen=True)
class Check:
    """`measure` gives a "value" and the "base" that it is held against, in the same `unit`."""

    description: str
    base: str
    most: float  # times the base
    measure: Callable[[Shell], Figures]
    prepare: Callable[[Shell], Figures] | None = None
    rounds: int = 3
    unit: str = " s"


def import_torch(shell: Shell) -> float:
    return shell.run(sys.executable, "-c", "import torch").seconds


def first_run(shell: Shell) -> Figures:
    outcome = shell.cold().run(*RLRUN)
    (summary,) = summaries(outcome.folder).values()
    if summary["eval_return_mean"] < 475:
        raise ContenderError(f"rlrun scored {summary['eval_return_mean']}, which is unsolved")
    peer = whole(SB3, replace(A2C, eval_episodes=1), 50_000, shell)
    return {"value": outcome.seconds, "base": peer["seconds"]}


def torch_imports(shell: Shell) -> Figures:
    lines = {"--help": 0, "list": 0, "--cfg job": 0, "optimizer.lrr=1": 2}
    python = (sys.executable, "-X", "importtime", "-m", "rlrun")
    outputs = [shell.run(*python, *line.split(), status=s).output for line, s in lines.items()]
    importing = [output for output in outputs if re.search(r"\| +torch$", output, re.MULTILINE)]
    return {"value": len(importing), "base": len(lines)}


def warm_start(shell: Shell) -> Figures:
    return {"value": shortest(shell)["seconds"], "base": import_torch(shell)}


def cold_compile(shell: Shell) -> Figures:
    shell = shell.uncompiled()
    cold, warm = shortest(shell), shortest(shell)
    return {"value": cold["seconds"] - warm["seconds"], "base": import_torch(shell)}


def logging(shell: Shell) -> Figures:
    """With a checkpoint every second, as a brief run would otherwise have none."""
    arguments = Rlrun().arguments(BRIEF, 400_000)
    commands = (
        (*RLRUN, *arguments, "checkpoint.every_seconds=1"),
        (sys.executable, "-m", "speed.probes", "unlogged", *arguments, "log.every_steps=1e9"),
    )
    logged, unlogged = (
        summary["train_seconds"]
        for command in commands
        for summary in summaries(shell.run(*command).folder).values()
    )
    return {"value": max(0, logged - unlogged), "base": logged}


def tiny_sweep(jobs: int, shell: Shell) -> Figures:
    return whole(Rlrun("eager"), sweep(replace(A2C, eval_episodes=1), jobs), 1, shell)


def further_job(shell: Shell) -> Figures:
    few, many = (tiny_sweep(jobs, shell)["seconds"] for jobs in (FEW_JOBS, MANY_JOBS))
    return {"value": (many - few) / (MANY_JOBS - FEW_JOBS), "base": HYDRA_JOB_SECONDS}


def sweep_memory(shell: Shell) -> Figures:
    few, many = (tiny_sweep(jobs, shell)["peak_mib"] for jobs in (FEW_JOBS, MANY_JOBS))
    return {"value": many, "base": few}


def run_memory(name: str, program: Rlrun, work: Work, steps: int) -> Check:
    def measure(shell: Shell) -> Figures:
        usual, long = (whole(program, work, n, shell)["peak_mib"] for n in (steps, 10 * steps))
        return {"value": long, "base": usual}

    prepare = partial(whole, program, work, work.shortest)  # so that no compiler is counted
    description = f"peak memory of {name}, {10 * steps:,} steps"
    return Check(description, "a tenth of the steps", 1.05, measure, prepare, 1, " MiB")


def full_checkpoint(shell: Shell) -> Figures:
    line = "algo=sac env=half_cheetah env.num_envs=32 algo.buffer_size=1e6 algo.warmup_steps=1e6"
    rest = "total_steps=1e6 eval.every_steps=null eval.episodes=1 engine=eager hydra.run.dir=run"
    log = shell.run(*RLRUN, *line.split(), *rest.split()).folder / "run" / "rlrun.log"
    seconds = re.findall(r"Checkpoint .* took ([\d.]+) s", log.read_text(encoding="utf-8"))
    return {"value": float(seconds[-1]), "base": CHECKPOINT_PERIOD}


CHECKS = {
    "overhead/first-run": Check(
        "`rlrun`, nothing cached, to a solved CartPole", "SB3's 50k steps of S2", 1, first_run
    ),
    "overhead/imports": Check(
        "those of `--help`, `list`, `--cfg job` and a mistyped key that import torch",
        "all of them",
        0,
        torch_imports,
        rounds=1,
        unit="",
    ),
    "overhead/start": Check(
        "warm start of S1, to the first update and on to the exit",
        "`import torch`",
        2,
        warm_start,
        shortest,
    ),
    "overhead/compile": Check(
        "cold compile of S1",
        "`import torch`",
        20,
        cold_compile,
        partial(whole, Rlrun("eager"), BRIEF, 1),
    ),
    "overhead/logging": Check(
        "logging, and a checkpoint every second, in S1", "the loop", 0.1, logging, shortest
    ),
    "overhead/job": Check(
        "each further job of a 1,000-job sweep, with one update and its evaluation",
        "Hydra's own launcher",
        0.1,
        further_job,
        partial(tiny_sweep, FEW_JOBS),
        rounds=1,
    ),
    "overhead/memory/ppo": run_memory("S1", Rlrun(), BRIEF, 50_000),
    "overhead/memory/dqn": run_memory("S6", Rlrun(), DQN, 50_000),
    "overhead/memory/a2c": run_memory(
        "S2, eager, on Gymnasium's env", Rlrun("eager"), replace(A2C, backend="gymnasium"), 25_000
    ),
    "overhead/memory/sweep": Check(
        "peak memory of the largest process of a 1,000-job sweep",
        f"{FEW_JOBS} jobs",
        1.25,
        sweep_memory,
        partial(tiny_sweep, FEW_JOBS),
        1,
        " MiB",
    ),
    "checkpoint": Check(
        "a `sac` checkpoint with a million HalfCheetah transitions",
        "the default period",
        0.05,
        full_checkpoint,
        rounds=1,
    ),
}
ROWS = [
    Row(name, check.description, [Contender("rlrun", check.measure, check.prepare)], check.rounds)
    for name, check in CHECKS.items()
]


def tables(records: Records) -> dict[str, list[Cells]]:
    rows = []
    for name, check in CHECKS.items():
        if name in records:
            values, bases = (records[name].values("rlrun", each) for each in ("value", "base"))
            rows.append(
                {
                    "Overhead": check.description,
                    "Measured": spread(values, check.unit),
                    "Against": f"{check.base}: {spread(bases, check.unit)}",
                    "Ratio": judged(ratios(values, bases), "x", most=check.most),
                    "Limit": f"{check.most:g}x",
                }
            )
    return {"overhead": rows}
