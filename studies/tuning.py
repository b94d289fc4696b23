"""Measure `rlrun tune` against random search at an equal budget of env steps.

In each repeat, `rlrun tune` searches with its defaults. Random search then gets as many whole
trials as those steps pay for, rounded up. Each winner is scored on seeds that its search never saw.
"""

import argparse
import json
import math
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean, median

from rlrun.analysis.statistics import interquartile_mean
from rlrun.records.summary import Summary
from rlrun.tune.options import COUNTS

RESULTS = Path(__file__).with_suffix(".json")
SEEDS = COUNTS["seeds"]
SPACE = [
    "optimizer.lr=tag(log,interval(1e-5,1e-1))",
    "optimizer.critic_lr_scale=tag(log,interval(0.3,10))",
    "algo.gamma=interval(0.8,0.999)",
    "algo.gae_lambda=interval(0.5,1)",
    "algo.entropy_weight=tag(log,interval(1e-4,1e-1))",
]
# Steps of a run: too few for the presets, so that the settings matter.
TASKS = {"pendulum": 100_000, "cartpole": 10_000}
MEANS = ("trials", "steps", "tuned", "untuned")


def search(env: str, seed: int, folder: Path, *options: str) -> dict[str, float]:
    fixed = ["algo=a2c", f"env={env}", f"total_steps={TASKS[env]}", "engine=compiled", "workers=1"]
    command = ["tune", *options, *SPACE, *fixed, f"seed={seed}", f"hydra.sweep.dir={folder}"]
    started = cpu_seconds()
    done = subprocess.run([sys.executable, "-m", "rlrun", *command], capture_output=True, text=True)
    if not list(folder.glob("experiment/*.yaml")):  # the status is also 1 if a trial diverged
        sys.exit(done.stdout + done.stderr)
    trials = [Summary.read(run) for run in folder.glob("[0-9]*")]
    figures = {
        "trials": len(trials) // SEEDS,
        "steps": sum(summary.steps for summary in trials),
        "cpu_seconds": round(cpu_seconds() - started, 1),
        **{name: fresh_score(folder, name) for name in ("tuned", "untuned")},
    }
    shutil.rmtree(folder)
    return figures


def fresh_score(folder: Path, name: str) -> float:
    means = [Summary.read(run).eval_return_mean for run in folder.glob(f"best_of_*/{name},*")]
    return float(interquartile_mean([-math.inf if mean is None else mean for mean in means]))


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def repeat(env: str, seed: int) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        tune = search(env, seed, Path(scratch, "tune"))
        trials = math.ceil(tune["steps"] / (SEEDS * TASKS[env]))
        options = (f"--trials={trials}", "--sampler=random", "--no-early-stop")
        return {"tune": tune, "random": search(env, seed, Path(scratch, "random"), *options)}


def show(env: str, repeats: list[dict[str, dict[str, float]]]) -> None:
    print(f"\n{env}, {len(repeats)} repeats; means over them")
    for method in ("tune", "random"):
        rows = [each[method] for each in repeats]
        means = ", ".join(f"{name} {fmean(row[name] for row in rows):,.1f}" for name in MEANS)
        seconds = median(row["cpu_seconds"] for row in rows)  # the first repeat may compile
        scores = [row["tuned"] for row in rows]
        print(f"  {method}: {means}; tuned from {min(scores):.1f} to {max(scores):.1f}")
        print(f"    {seconds:.1f} CPU seconds at the median")
    gains = [each["tune"]["tuned"] - each["random"]["tuned"] for each in repeats]
    print(
        f"  tune minus random: {fmean(gains):.1f} (range {min(gains):.1f} to {max(gains):.1f});"
        f" ahead in {sum(gain > 0 for gain in gains)}, behind in {sum(gain < 0 for gain in gains)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--out", type=Path, default=RESULTS, help="repeats in it are not run again")
    flags = parser.parse_args()
    results = json.loads(flags.out.read_text()) if flags.out.exists() else {}
    for env in flags.envs:
        repeats = results.setdefault(env, [])
        for number in range(len(repeats), flags.repeats):
            repeats.append(repeat(env, seed=1000 * (number + 1)))
            print(env, repeats[-1], flush=True)
            flags.out.write_text(json.dumps(results, indent=1) + "\n")
        show(env, repeats)


if __name__ == "__main__":
    main()
