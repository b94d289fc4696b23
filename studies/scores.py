"""Measure the presets' scores through the command line, and rewrite docs/scores.md's tables."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import yaml
from filelock import FileLock

from benchmarks.tables import Cells, fill
from rlrun.records.summary import SUMMARY_FILE, Summary

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "scores.json"
PAGE = HERE.parent / "docs" / "scores.md"
EPISODES = 100


@dataclass(frozen=True)
class Row:
    """A tuned pair, whose median return must reach `target` within `steps` or `cpu_seconds`."""

    algo: str
    env: str
    target: float
    steps: int | None = None
    reference: str = ""
    seeds: int = 5
    bf16: bool = False
    cpu_seconds: int | None = None

    @property
    def env_cell(self) -> str:
        return f"`{self.env}`"

    @property
    def name(self) -> str:
        return "bf16/" * self.bf16 + f"{self.algo}/{self.env}"

    @property
    def overrides(self) -> list[str]:
        return [f"algo={self.algo}", f"env={self.env}", *["precision=bf16"] * self.bf16]


@dataclass(frozen=True)
class GeneralRow:
    """An algo's general defaults, for their own number of steps unless `steps` is given."""

    algo: str
    env: str
    target: float | None = None
    steps: int | None = None
    seeds: int = 1
    max_episode_steps: int | None = None
    cpu_seconds = None

    @property
    def env_cell(self) -> str:
        limit = f", cut at {self.max_episode_steps} steps" if self.max_episode_steps else ""
        return f"`{self.env}`{limit}"

    @property
    def name(self) -> str:
        return f"general/{self.algo}/{self.env}"

    @property
    def overrides(self) -> list[str]:
        limits = {"total_steps": self.steps, "env.max_episode_steps": self.max_episode_steps}
        given = [f"{key}={value}" for key, value in limits.items() if value]
        return [f"algo={self.algo}", f"env.id={self.env}", "preset=general", *given]


@dataclass(frozen=True)
class Result:
    steps: int  # as configured: a run goes on to the end of the update that passes it
    returns: list[float]  # for each seed, the final policy's mean
    cpu_seconds: float | None = None  # of the whole sweep, divided by its seeds

    @property
    def median(self) -> float:
        return statistics.median(self.returns)

    def misses(self, row: Row | GeneralRow) -> list[str]:
        """How it falls short of the row's target and budget."""
        misses = []
        if row.target is not None and self.median < row.target:
            misses.append(f"below {row.target:g}")
        if row.steps and self.steps > row.steps:
            misses.append(f"over {format_steps(row.steps)} steps")
        if row.cpu_seconds and self.cpu_seconds and self.cpu_seconds > row.cpu_seconds:
            misses.append(f"over {row.cpu_seconds} CPU seconds")
        return misses


CLASSIC_CONTROL = [
    Row("a2c", "cartpole", 475, 200_000, "500 at 500k"),
    Row("ppo", "cartpole", 495, 50_000, "500 at 100k"),
    Row("dqn", "cartpole", 475, 50_000, "500 at 50k"),
    Row("reinforce", "cartpole", 475, 300_000),
    Row("mc_actor_critic", "cartpole", 475, 300_000),
    Row("actor_critic", "cartpole", 475, 500_000),
    Row("a3c", "cartpole", 475, 500_000),
    Row("stream_ac", "cartpole", 475, 100_000),
    Row("ppo", "acrobot", -85, 200_000, "-74 at 1M"),
    Row("dqn", "acrobot", -85, 100_000, "-77 at 100k"),
    Row("dqn", "mountain_car", -120, 120_000, "-101 at 120k"),
    Row("td3", "mountain_car_continuous", 90, 100_000, "93.5 at 300k"),
    Row("a2c", "pendulum", -200, 500_000, "-163 at 1M"),
    Row("ppo", "pendulum", -180, 100_000, "-172 at 100k"),
    Row("ddpg", "pendulum", -170, 10_000, "-152 to -157 at 20k"),
    Row("td3", "pendulum", -170, 10_000, "-152 to -157 at 20k"),
    Row("sac", "pendulum", -170, 10_000, "-152 to -157 at 20k"),
    Row("crossq", "pendulum", -170, 10_000),
    Row("stream_ac", "pendulum", -170, 300_000),
]
BOX2D = [
    Row("ppo", "lunar_lander", 240, 500_000, "242 at 1M"),
    Row("a2c", "lunar_lander", 25, 200_000, "156 at 200k"),
    Row("dqn", "lunar_lander", 200, 200_000, "154 at 100k"),
    Row("stream_ac", "lunar_lander", 200, 1_000_000),
    Row("td3", "lunar_lander_continuous", 220, 150_000, "207 at 300k"),
    Row("sac", "lunar_lander_continuous", 260, 250_000, "260 at 500k"),
    Row("crossq", "lunar_lander_continuous", 270, 100_000, seeds=3),
    Row("crossq", "bipedal_walker", 290, 100_000, seeds=3),
]
MUJOCO = [
    Row("ppo", "half_cheetah", 4000, 1_000_000, "5819", seeds=3),
    Row("stream_ac", "half_cheetah", 3500, 1_000_000, seeds=3),
    Row("crossq", "half_cheetah", 10_000, cpu_seconds=300, seeds=3),
    Row("ppo", "hopper", 2400, 1_000_000, "2410", seeds=3),
    Row("stream_ac", "hopper", 2500, 1_000_000, seeds=3),
    Row("crossq", "hopper", 2800, cpu_seconds=300, seeds=3),
    Row("ppo", "walker2d", 3000, 1_000_000, "3479", seeds=3),
    Row("crossq", "walker2d", 4500, cpu_seconds=300, seeds=3),
    Row("crossq", "ant", 3500, cpu_seconds=300, seeds=3),
    Row("crossq", "humanoid", 4000, cpu_seconds=900, seeds=1),
]
TUNED = CLASSIC_CONTROL + BOX2D + MUJOCO
BF16 = [
    replace(row, bf16=True)
    for row in TUNED
    if (row.env == "pendulum" and row.algo not in ("stream_ac", "crossq"))
    or row.name in ("ppo/lunar_lander", "dqn/lunar_lander")
]
GENERAL = [
    GeneralRow("ppo", "FrozenLake8x8-v1", 0.8, 300_000, seeds=5),
    GeneralRow("ppo", "LunarLanderContinuous-v3", 200, 500_000, seeds=5),
    GeneralRow("ppo", "BipedalWalker-v3", 280, 1_000_000, seeds=3),
    GeneralRow("ppo", "Ant-v5", 2500, 1_000_000, seeds=3),
    GeneralRow("crossq", "MountainCarContinuous-v0", 90, 100_000, seeds=3),
    GeneralRow("crossq", "Reacher-v5", -4.5, 100_000, seeds=3),
    GeneralRow("crossq", "Swimmer-v5", 100, 100_000, seeds=3),
    GeneralRow("crossq", "InvertedDoublePendulum-v5"),
    GeneralRow("crossq", "Pusher-v5"),
    GeneralRow("ppo", "Acrobot-v1"),
    GeneralRow("ppo", "Blackjack-v1"),
    GeneralRow("ppo", "InvertedDoublePendulum-v5"),
    GeneralRow("stream_ac", "Acrobot-v1", steps=300_000),
    GeneralRow("a2c", "FrozenLake-v1"),
    GeneralRow("ppo", "FrozenLake-v1"),
    GeneralRow("dqn", "FrozenLake-v1"),
    GeneralRow("reinforce", "FrozenLake-v1"),
    GeneralRow("a2c", "CliffWalking-v1", max_episode_steps=200),
    GeneralRow("ppo", "CliffWalking-v1", max_episode_steps=200),
    GeneralRow("a2c", "Taxi-v4"),
    GeneralRow("dqn", "Taxi-v4"),
    GeneralRow("a2c", "Blackjack-v1"),
    GeneralRow("a2c", "Acrobot-v1"),
    GeneralRow("a3c", "Acrobot-v1"),
    GeneralRow("actor_critic", "Acrobot-v1"),
    GeneralRow("mc_actor_critic", "Acrobot-v1"),
    GeneralRow("a2c", "InvertedPendulum-v5"),
    GeneralRow("ppo", "InvertedPendulum-v5"),
    GeneralRow("ddpg", "InvertedPendulum-v5"),
    GeneralRow("td3", "InvertedPendulum-v5"),
    GeneralRow("sac", "InvertedPendulum-v5"),
    GeneralRow("actor_critic", "rlrun/Corridor-v0"),
]
ROWS = [*TUNED, *BF16, *GENERAL]


class SweepError(Exception):
    pass


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure(row: Row | GeneralRow, workers: int | None = None) -> Result:
    """Train the row's seeds as one sweep, in a folder that is then thrown away."""
    with tempfile.TemporaryDirectory(prefix="rlrun-scores-") as scratch:
        overrides = [
            *row.overrides,
            f"seed=range({row.seeds})",
            f"eval.episodes={EPISODES}",
            "eval.every_steps=null",  # evaluations on the way do not affect training
            f"workers={workers or 'null'}",
            "hydra.sweep.dir=sweep",
        ]
        command = [sys.executable, "-m", "rlrun", "-m", *overrides]
        before = children_cpu_seconds()
        sweep = subprocess.run(command, cwd=scratch, capture_output=True, encoding="utf-8")
        cpu_seconds = round((children_cpu_seconds() - before) / row.seeds, 1)
        if sweep.returncode:
            raise SweepError(f"{row.name} failed:\n{sweep.stdout}{sweep.stderr}")
        runs = [file.parent for file in Path(scratch).glob(f"sweep/*/{SUMMARY_FILE}")]
        config = yaml.safe_load((runs[0] / ".hydra" / "config.yaml").read_text(encoding="utf-8"))
        summaries = sorted(map(Summary.read, runs), key=lambda summary: summary.seed)
    returns = [round(each.eval_return_mean, 3) for each in summaries]
    return Result(config["total_steps"], returns, cpu_seconds or None)  # Windows counts none


def read_results() -> dict[str, Result]:
    stored = json.loads(RESULTS.read_text(encoding="utf-8")) if RESULTS.exists() else {}
    return {name: Result(**values) for name, values in stored.items()}


def write_results(results: Mapping[str, Result]) -> None:
    """One line for each row, so that a diff shows which rows moved."""
    names = [row.name for row in ROWS if row.name in results]
    lines = ",\n".join(f'  "{name}": {json.dumps(asdict(results[name]))}' for name in names)
    RESULTS.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


def format_steps(steps: int) -> str:
    return f"{steps / 1e6:g}M" if steps >= 1e6 else f"{steps / 1e3:g}k"


def format_return(value: float) -> str:
    decimals = 2 if abs(value) < 10 else 1 if abs(value) < 100 else 0
    return f"{value:.{decimals}f}"


def cells(row: Row | GeneralRow, result: Result) -> Cells:
    return {
        "Env": row.env_cell,
        "Algo": f"`{row.algo}`",
        "Steps": format_steps(result.steps),
        "Median": format_return(result.median),
        "Each seed": ", ".join(map(format_return, result.returns)),
        "CPU seconds": f"{result.cpu_seconds:.0f}" if result.cpu_seconds else "",
    }


def with_tables(page: str, results: Mapping[str, Result]) -> str:
    lines = {row: cells(row, results[row.name]) for row in ROWS if row.name in results}
    tables = {
        "tuned": [lines[row] | {"RL Zoo": row.reference} for row in TUNED if row in lines],
        "bf16": [lines[row] for row in BF16 if row in lines],
        "general": [lines[row] for row in GENERAL if row in lines],
    }
    return fill(page, tables)


def publish(new: Mapping[str, Result]) -> None:
    """Merge into the stored results. The lock lets several commands measure rows side by side."""
    with FileLock(Path(tempfile.gettempdir(), "rlrun-scores.lock")):
        results = read_results() | dict(new)
        write_results(results)
        PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8"), results), encoding="utf-8")


def matching(patterns: Iterable[str]) -> list[Row | GeneralRow]:
    return [row for row in ROWS if any(fnmatchcase(row.name, p) for p in patterns)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"rows: {', '.join(row.name for row in ROWS)}"
    )
    parser.add_argument(
        "rows", nargs="*", default=["*"], help="names, or patterns such as 'ppo/*'; default: all"
    )
    parser.add_argument("--workers", type=int, help="processes for each sweep; default: every core")
    parser.add_argument(
        "--tables-only", action="store_true", help="rewrite the tables from the stored results"
    )
    arguments = parser.parse_args()
    if unknown := [pattern for pattern in arguments.rows if not matching([pattern])]:
        parser.error(f"no row matches {', '.join(unknown)}: --help lists them")
    if arguments.workers is not None and arguments.workers < 1:
        parser.error("--workers must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.tables_only:
        publish({})
        return 0
    status = 0
    for row in matching(arguments.rows):
        try:
            result = measure(row, arguments.workers)
        except SweepError as error:
            print(error, file=sys.stderr)
            status = 1
            continue
        publish({row.name: result})
        line = f"{row.name}: median {format_return(result.median)} of {result.returns}"
        line += f", {result.cpu_seconds:.0f} CPU seconds each" if result.cpu_seconds else ""
        if misses := result.misses(row):
            line += f". That is {' and '.join(misses)}"
            status = 1
        print(line, flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
