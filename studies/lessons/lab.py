"""Runs the real command, and reads the folders that it leaves."""

import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rlrun.records.curves import Curves
from rlrun.records.summary import Summary

SEEDS, LONG_SEEDS = 20, 5


@dataclass(frozen=True)
class Run:
    folder: Path

    @cached_property
    def summary(self) -> Summary:
        return Summary.read(self.folder)

    @cached_property
    def curves(self) -> Curves:
        return Curves.read(self.folder)

    @property
    def returns(self) -> np.ndarray:
        return self.curves.episodes["return"]


@dataclass(frozen=True)
class Lab:
    folder: Path
    workers: int | None

    def sweep(self, name: str, overrides: str, seeds: int = SEEDS) -> list[Run]:
        """The runs of one configuration, for seeds 0, 1, 2 and so on."""
        folder = self.folder / name
        workers = [f"workers={self.workers}"] if self.workers else []
        places = [f"hydra.sweep.dir={folder}", "hydra.sweep.subdir=${hydra.job.num}"]
        self._rlrun(name, ["-m", *overrides.split(), f"seed=range({seeds})"], workers + places)
        return [Run(folder / str(seed)) for seed in range(seeds)]

    def _rlrun(self, name: str, arguments: list[str], incidental: list[str]) -> None:
        """A command that has already succeeded under this name is not run again, whatever its
        `incidental` arguments were."""
        command, record = shlex.join(["rlrun", *arguments]), self.folder / f"{name}.txt"
        if record.exists() and record.read_text(encoding="utf-8").partition("\n")[0] == command:
            return
        print(command, file=sys.stderr)
        shutil.rmtree(self.folder / name, ignore_errors=True)
        output = subprocess.check_output(
            [sys.executable, "-m", "rlrun", *arguments, *incidental], encoding="utf-8"
        )
        record.write_text(f"{command}\n{output}", encoding="utf-8")
