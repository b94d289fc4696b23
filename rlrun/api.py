"""rlrun from Python. Each function imports what it needs, so reading curves never loads torch.

Settings are "KEY=VALUE" strings, dicts and keywords, in any mix.
"""

import ctypes
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from rlrun.errors import Refusal as Refusal
from rlrun.records.summary import Summary
from rlrun.tune.options import COUNTS, SAMPLER, Sampler

if TYPE_CHECKING:
    from rlrun.launch.results import Launched
    from rlrun.policies.evaluation import Evaluation
    from rlrun.policies.policy import Policy
    from rlrun.records.curves import Curves
    from rlrun.terminal.reporter import TerminalReporter
    from rlrun.tune.conclusion import Searched

Folder = str | os.PathLike[str]
Setting = str | Mapping[str, Any]

# Hydra's state and torch's thread count belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()
_OMP_PAUSE_SOFT = 1


@dataclass(frozen=True)
class Run:
    """A run that has ended. It can stand wherever its folder's path can, as can the next two."""

    folder: Path
    summary: Summary

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass(frozen=True)
class Sweep:
    folder: Path
    runs: list[Run]

    __fspath__ = Run.__fspath__


@dataclass(frozen=True)
class Search:
    folder: Path
    runs: list[Run]  # of the trials, and of the winner's confirmation
    best: dict[str, Any] | None  # the winner's value of each searched key, if there is a winner
    experiment: Path | None  # the file that holds all its settings
    error: str | None  # why the search stopped before its end

    __fspath__ = Run.__fspath__


def train(*overrides: Setting, config_dir: Folder | None = None, **settings: Any) -> Run:
    """Train in this process, as `rlrun` does: train(algo="ppo", optimizer={"lr": 1e-3}).

    Bad input raises `Refusal`. A run that fails or diverges raises nothing: see its summary.
    Ctrl-C saves a checkpoint, and then raises KeyboardInterrupt as usual.
    """
    return cast(Run, _start([*overrides, settings], config_dir, sweep=False))


def train_sweep(*overrides: Setting, config_dir: Folder | None = None, **settings: Any) -> Sweep:
    """Train as `rlrun -m` does: train_sweep(algo=["a2c", "ppo"], seed=range(5))."""
    return cast(Sweep, _start([*overrides, settings], config_dir, sweep=True))


def resume(folder: Folder, *overrides: Setting, **settings: Any) -> Run | Sweep | Search:
    """Go on, as `rlrun resume` does: resume(run, total_steps=1e6)."""
    from rlrun.config.python_values import as_overrides
    from rlrun.tune.start import resume_any

    lines = as_overrides([*overrides, settings])
    with _borrowed_process() as reporter:
        reporter.show_result(result := resume_any(Path(folder).expanduser(), lines, reporter))
    return _handed_over(result)


def tune(
    *overrides: Setting,
    trials: int = COUNTS["trials"],
    seeds: int = COUNTS["seeds"],
    batch: int = COUNTS["batch"],
    confirm: int = COUNTS["confirm"],
    sampler: Sampler = SAMPLER,
    early_stop: bool = True,
    config_dir: Folder | None = None,
    **settings: Any,
) -> Search:
    """Search as `rlrun tune` does: tune("optimizer.lr=tag(log,interval(1e-5,1e-2))")."""
    from rlrun.config.python_values import as_overrides
    from rlrun.tune.start import start_search

    lines = as_overrides([*overrides, settings], sweeps=True)
    counts = {"trials": trials, "seeds": seeds, "batch": batch, "confirm": confirm}
    with _borrowed_process() as reporter:
        result = start_search(
            lines,
            reporter,
            counts,
            sampler=sampler,
            stop_early=early_stop,
            config_dir=_text(config_dir),
        )
        reporter.show_result(result)
    return cast(Search, _handed_over(result))


def evaluate(
    run: Folder,
    *overrides: Setting,
    episodes: int | None = None,
    seed: int | None = None,
    best: bool = False,
    video: Folder | None = None,
    **settings: Any,
) -> "Evaluation":
    """Play a run's policy, as `rlrun eval` does: evaluate(run, episodes=100).mean.

    It raises RuntimeError if the env does, or if a return is not finite.
    """
    from rlrun.config.python_values import as_overrides
    from rlrun.policies.evaluation import evaluate_run

    lines, folder = as_overrides([*overrides, settings]), Path(run).expanduser()
    file = None if video is None else Path(video).expanduser()
    with _borrowed_process():
        return evaluate_run(
            folder, lines, warnings.warn, episodes=episodes, seed=seed, best=best, video=file
        )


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


def _start(given: list[Setting], config_dir: Folder | None, sweep: bool) -> Run | Sweep | Search:
    from rlrun.config.command import ConfigFiles
    from rlrun.config.python_values import as_overrides
    from rlrun.launch.start import start

    lines, files = as_overrides(given, sweeps=sweep), ConfigFiles(_text(config_dir))
    with _borrowed_process() as reporter:
        reporter.show_result(result := start(lines, files, reporter, sweep))
    return _handed_over(result)


def _text(folder: Folder | None) -> str | None:
    return None if folder is None else os.fspath(folder)


def _handed_over(result: "Launched | Searched") -> Run | Sweep | Search:
    from rlrun.launch.results import Launched

    if result.signal:  # the checkpoints are saved, so now the caller's own handler has its turn
        signal.raise_signal(result.signal)
    root = result.folder.absolute()
    if isinstance(result, Launched):
        runs = [Run(folder.absolute(), summary) for folder, summary in result.summaries.items()]
        return Sweep(root, runs) if result.ranking else runs[0]
    runs = [Run(root / name, summary) for name, summary in result.summaries.items()]
    if winner := result.winner:
        return Search(root, runs, winner.settings, winner.experiment.absolute(), None)
    return Search(root, runs, None, None, result.halted or None)


@contextmanager
def _borrowed_process() -> Iterator["TerminalReporter"]:
    """Training sets torch's thread count, and a stored run its environment variables."""
    import torch

    from rlrun.terminal.reporter import TerminalReporter

    with _ONE_AT_A_TIME:
        threads, variables = torch.get_num_threads(), dict(os.environ)
        if sys.platform == "linux":
            # A forked worker would wait for ever for the threads that the caller's own use of torch
            # has left. They start again when next needed.
            ctypes.CDLL(torch._C.__file__).omp_pause_resource_all(_OMP_PAUSE_SOFT)
        torch.set_num_threads(1)
        try:
            yield TerminalReporter()
        finally:
            torch.set_num_threads(threads)
            for name in os.environ.keys() - variables.keys():
                del os.environ[name]
            os.environ.update(variables)
