"""Rerun the studies of docs/lessons.md: print their tables and redraw their pictures."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from studies.lessons import cartpole, corridor, lander, norms, pendulum, variance
from studies.lessons.lab import Lab

STUDIES = {
    "norms": norms.study,
    "baseline": cartpole.baseline,
    "collapse": cartpole.collapse,
    "pendulum": pendulum.study,
    "corridor": corridor.study,
    "variance": variance.study,
    "lander": lander.study,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(STUDIES)}; default: all")
    add("--runs", type=Path, metavar="DIR", help="keep the runs here, and reuse those already here")
    add("--workers", type=int, metavar="N", help="processes for each sweep; default: every core")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in STUDIES]:
        parser.error(f"no study {', '.join(unknown)}: choose from {', '.join(STUDIES)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(1)  # the studies in this process multiply only small matrices
    with tempfile.TemporaryDirectory(prefix="rlrun-lessons-") as scratch:
        folder = (arguments.runs or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.names or STUDIES:
            print(f"\n## {name}")
            STUDIES[name](Lab(folder, arguments.workers))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"That command ended with status {error.returncode}.")
