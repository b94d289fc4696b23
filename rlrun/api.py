"""rlrun from Python. Each function imports what it needs, so reading curves never loads torch."""

import ctypes
import gc
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from rlrun.errors import Refusal
from rlrun.records.summary import Summary
from rlrun.system.processes import STOP_SIGNALS

if TYPE_CHECKING:
    from rlrun.policies.policy import Policy
    from rlrun.records.curves import Curves

Folder = str | PathLike[str]

# Hydra's state and torch's thread count belong to the whole process.
_ONE_AT_A_TIME = threading.Lock()
_OMP_PAUSE_SOFT = 1


@dataclass(frozen=True)
class Run:
    """A run that has ended. It can stand wherever its folder's path can."""

    folder: Path
    summary: Summary

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass(frozen=True)
class Sweep:
    folder: Path
    runs: list[Run]


def train(*overrides: str, config_dir: Folder | None = None) -> Run:
    """Train in this process as `rlrun OVERRIDES` does: train("algo=ppo", "total_steps=1e4").

    Bad input raises `Refusal`. A run that fails or diverges raises nothing: see its summary.
    Ctrl-C saves a checkpoint, and then raises KeyboardInterrupt as usual.
    """
    (run,) = _launch([*overrides, "hydra.mode=RUN"], config_dir).runs
    return run


def train_sweep(*overrides: str, config_dir: Folder | None = None) -> Sweep:
    """Train as `rlrun -m OVERRIDES` does: train_sweep("algo=a2c,ppo", "seed=range(5)")."""
    return _launch([*overrides, "hydra.mode=MULTIRUN"], config_dir)


def load_policy(run: Folder, best: bool = False) -> "Policy":
    """A run's final or best policy: `policy(obs)` is an action that `env.step` takes."""
    from rlrun.config.environment import variables_set
    from rlrun.config.saved import open_run
    from rlrun.config.stored import read_variables
    from rlrun.policies.policy import Policy

    folder = Path(run).expanduser()
    with variables_set(read_variables(folder)):
        saved = open_run(folder)
        return Policy.load(saved.folder, saved.settings, best)


def read_curves(run: Folder) -> "Curves":
    """What a run has logged so far: `steps, values = curves[tag]`, and `curves.episodes`."""
    from rlrun.records.curves import Curves

    return Curves.read(Path(run).expanduser())


def _launch(overrides: Sequence[str], config_dir: Folder | None) -> Sweep:
    from rlrun.cli.train import launch

    for override in overrides:
        if not isinstance(override, str) or override.startswith("-"):
            raise Refusal(
                f'{override!r} is not an override. Pass each as a "KEY=VALUE" string of its own;'
                " for -m, call rlrun.train_sweep."
            )
    flags = [] if config_dir is None else [f"--config-dir={Path(config_dir)}"]
    with _ONE_AT_A_TIME, _process_as_found():
        _end_openmp_threads()
        launched = launch([*flags, *overrides])
    assert launched is not None
    if launched.signal:  # the checkpoints are saved, so now the caller's own handler has its turn
        signal.raise_signal(launched.signal)
    runs = [Run(folder.absolute(), summary) for folder, summary in launched.summaries.items()]
    return Sweep(launched.folder.absolute(), runs)


def _end_openmp_threads() -> None:
    """A forked worker would wait for ever for those that the caller's own use of torch has left.
    They start again when next needed."""
    import torch

    if sys.platform == "linux":  # the only place where workers are forked
        ctypes.CDLL(torch._C.__file__).omp_pause_resource_all(_OMP_PAUSE_SOFT)


@contextmanager
def _process_as_found() -> Iterator[None]:
    """Undo what a launch does to a process that it takes for its own."""
    import torch

    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    collecting, frozen, threads = gc.isenabled(), gc.get_freeze_count(), torch.get_num_threads()
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                signal.signal(number, handler or signal.SIG_DFL)
        torch.set_num_threads(threads)
        if not frozen:
            gc.unfreeze()
        if not collecting:
            gc.disable()
