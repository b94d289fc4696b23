"""Runs and times commands, on given cores and with given caches."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from speed.machine import CORES, HERE, ROOT

RLRUN = (sys.executable, "-m", "rlrun")
# TMPDIR is among them because PyTorch keeps its precompiled headers there.
GRAPH_CACHES = ("JAX_COMPILATION_CACHE_DIR", "RLRUN_CACHE_DIR", "TMPDIR", "TORCHINDUCTOR_CACHE_DIR")


class ContenderError(Exception):
    """A contender did not do its work."""


@dataclass(frozen=True)
class Outcome:
    seconds: float  # from launch to exit
    cpu_seconds: float  # of the command and its children
    peak_mib: float  # of the largest process
    output: str
    folder: Path

    @property
    def last_line(self) -> str:
        return self.output.splitlines()[-1]


@dataclass(frozen=True)
class Shell:
    scratch: Path  # lasts for one row
    graphs: Path
    numba: Path
    round: int = 0
    cores: tuple[int, ...] = tuple(CORES)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def uncompiled(self) -> "Shell":
        """With no graphs, but with numba's cache."""
        return replace(self, graphs=self.new_folder())

    def cold(self) -> "Shell":
        return replace(self.uncompiled(), numba=self.new_folder())

    def own_caches(self, owner: str) -> "Shell":
        """With caches that are empty until `owner` has used them."""
        folder = self.graphs / f"{zlib.crc32(owner.encode()):x}"
        return replace(self, graphs=folder, numba=folder)

    def run(
        self,
        *words: object,
        cores: int = 1,
        cwd: Path | None = None,
        status: int = 0,
        gpu: bool = False,
        limit_seconds: int = 900,
    ) -> Outcome:
        command, cwd = list(map(str, words)), cwd or self.new_folder()
        self.graphs.mkdir(exist_ok=True)
        variables = {
            **os.environ,
            **dict.fromkeys(GRAPH_CACHES, str(self.graphs)),
            **({} if gpu else {"CUDA_VISIBLE_DEVICES": ""}),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",  # JAX skips quick ones by default
            "JAX_PLATFORMS": "cpu",
            "NUMBA_CACHE_DIR": str(self.numba),
            "PYTHONPATH": f"{ROOT}:{HERE}:{ROOT / 'examples'}",  # this checkout's rlrun is timed
        }
        limit = ["timeout", "--foreground", "--kill-after=10", str(limit_seconds)]
        pin = ["taskset", "--cpu-list", ",".join(map(str, self.cores[:cores]))]
        with tempfile.TemporaryFile("w+", encoding="utf-8") as log:
            start = time.perf_counter()
            process = subprocess.Popen(
                [*limit, *pin, *command], cwd=cwd, env=variables, stdout=log, stderr=log
            )
            _, ending, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(ending)
            log.seek(0)
            output = log.read()
        if process.returncode != status:
            raise ContenderError(
                f"{output[-2000:]}\nExit status {process.returncode} from: {shlex.join(command)}"
            )
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Outcome(seconds, cpu_seconds, usage.ru_maxrss / 1024, output, cwd)
