"""CPU time of `rlrun report`, and of what ends a sweep, on copies of a real sweep's runs.

python benchmarks/reports.py SWEEP
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import cycle, product
from pathlib import Path

import yaml

from rlrun.records.summary import Summary
from rlrun.records.sweep import Listed, SweepIndex

# The sweeps' shapes: envs, rates, gammas and seeds.
REPORTED = [(1, 8, 5, 5), (1, 20, 10, 1), (10, 2, 2, 5)]
CLOSED = [(1, 8, 1, 4), (1, 4, 1, 8), (1, 20, 10, 5)]
# Timed after the imports that training has made by then.
CLOSE = """
import sys, time
from pathlib import Path
from rlrun.launch.results import rank_sweep
from rlrun.terminal.summaries import show_sweep
from rlrun.records import curves, summary, sweep
root = Path(sys.argv[1])
index = sweep.SweepIndex.read(root)
summaries = [summary.Summary.read(root / job.folder) for job in index.jobs]
start = time.process_time()
show_sweep(rank_sweep(index, summaries, root), summaries, root)
print(time.process_time() - start)
"""


def copy_sweep(source: Path, root: Path, envs: int, rates: int, gammas: int, seeds: int) -> None:
    runs, jobs = cycle(SweepIndex.read(source).jobs), []
    for number, (env, rate, gamma, seed) in enumerate(
        product(*map(range, (envs, rates, gammas, seeds)))
    ):
        folder = root / str(number)
        shutil.copytree(
            source / next(runs).folder, folder, ignore=shutil.ignore_patterns("checkpoints")
        )
        file = folder / ".hydra/config.yaml"
        config = yaml.load(file.read_text(), yaml.CSafeLoader)
        config["seed"], config["env"]["id"] = seed, f"Env-v{env}"
        config["optimizer"]["lr"] = lr = float(f"{1e-5 * 1e4 ** (rate / rates):.2g}")
        config["algo"]["gamma"] = discount = round(0.99 - gamma / 100, 2)
        file.write_text(yaml.dump(config, Dumper=yaml.CSafeDumper))
        labels = {"optimizer.lr": str(lr), "algo.gamma": str(discount)}
        jobs.append(Listed(folder.name, config["env"]["id"], labels, "rlrun"))
    SweepIndex(list(labels), True, jobs).write(root)


def python(*arguments: object) -> tuple[float, str]:
    """Its CPU seconds, and what it printed."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = subprocess.check_output([sys.executable, *map(str, arguments)], text=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, printed


def main(source: Path) -> None:
    print("envs x rates x gammas x seeds")
    for shape in REPORTED:
        with tempfile.TemporaryDirectory() as root:
            copy_sweep(source, Path(root), *shape)
            seconds, _ = python("-m", "rlrun", "report", root, "--out", f"{root}/report.html")
            for file in Path(root).glob("*/summary.json"):  # the report then has to diagnose them
                replace(Summary.read(file.parent), status="running").write(file.parent)
            running, _ = python("-m", "rlrun", "report", root, "--out", f"{root}/report.html")
        print(f"{shape}: report {seconds:.2f} s, or {running:.2f} s if all are unfinished")
    for shape in CLOSED:
        with tempfile.TemporaryDirectory() as root:
            copy_sweep(source, Path(root), *shape)
            _, printed = python("-c", CLOSE, root)
        print(f"{shape}: closing {float(printed.split()[-1]):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, help="the folder of a finished sweep")
    main(parser.parse_args().sweep)
