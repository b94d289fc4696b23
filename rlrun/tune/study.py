"""A search's Optuna study: which trials to train next, and which to stop.

The study is worked on in memory, and its SQLite file is replaced whole after each step. So a kill
never leaves a batch half asked or half judged, and a resumed search decides as it would have.
"""

import errno
import math
import sqlite3
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.pool import StaticPool

from rlrun.errors import Refusal
from rlrun.records.files import replacing

NAME = "rlrun"
STAGES = (25, 50, 100)  # the percentages of `total_steps` at which trials are judged

Params = Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    """What was asked of a search."""

    overrides: list[str]
    config_dir: str | None
    trials: int
    seeds: int  # of each trial
    batch: int  # trials that train together
    confirm: int  # fresh seeds for the winner
    sampler: str
    stop_early: bool

    @property
    def stages(self) -> tuple[int, ...]:
        return STAGES if self.stop_early else STAGES[-1:]

    @property
    def step_share(self) -> float:
        """Of `total_steps` that a trial takes on average, if half go on from each stage."""
        return float(np.diff([0, *self.stages]) @ 0.5 ** np.arange(len(self.stages))) / 100


class Study:
    def __init__(self, file: Path, database: sqlite3.Connection) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.file, self.database = file, database
        self.storage = optuna.storages.RDBStorage(
            "sqlite://", engine_kwargs={"creator": lambda: database, "poolclass": StaticPool}
        )
        self.study = optuna.create_study(
            storage=self.storage, study_name=NAME, direction="maximize", load_if_exists=True
        )

    @classmethod
    def create(cls, file: Path, request: Request, configs: Sequence[Params]) -> Self:
        """`configs` are samples of the search space, by which a change to its files is noticed."""
        study = cls(file, sqlite3.connect(":memory:"))
        study.study.set_user_attr("configs", configs)
        study.request = request
        study.save()
        return study

    @classmethod
    def open(cls, file: Path) -> Self:
        database = sqlite3.connect(":memory:")
        try:
            if not file.stat().st_size:
                raise ValueError("it is empty")
            with closing(_connect(file, "ro")) as stored:
                stored.backup(database)
            if database.execute("PRAGMA integrity_check").fetchone() != ("ok",):
                raise ValueError("it fails SQLite's check")
            study = cls(file, database)
            if "request" not in study.study.user_attrs:
                raise ValueError("it holds no search of rlrun's")
        # Optuna's other formats are RuntimeErrors.
        except (OSError, sqlite3.Error, ValueError, RuntimeError) as error:
            raise Refusal(f"Cannot read {file}: {error}. Restore it from a copy.") from None
        return study

    @property
    def request(self) -> Request:
        return Request(**self.study.user_attrs["request"])

    @request.setter
    def request(self, request: Request) -> None:
        self.study.set_user_attr("request", asdict(request))

    @property
    def configs(self) -> list[Params]:
        return self.study.user_attrs["configs"]

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states or None)

    def running(self) -> list[FrozenTrial]:
        return self.trials(TrialState.RUNNING)

    def complete(self) -> list[FrozenTrial]:
        return self.trials(TrialState.COMPLETE)

    def ask(
        self,
        distributions: dict[str, BaseDistribution],
        overrides_of: Callable[[Params], list[str]],
        seed: int,
        grid: Sequence[Params] | None,
    ) -> bool:
        """Start the next batch, if there is one. With a `grid`, of its points not yet tried."""
        request, earlier = self.request, self.trials()
        count = min(request.batch, request.trials - len(earlier))
        if grid is not None:
            tried = [trial.user_attrs["overrides"] for trial in earlier]
            points = list(islice((p for p in grid if overrides_of(p) not in tried), count))
            for point in points:
                self.study.enqueue_trial(dict(point))
            count = len(points)
        # A sampler's state is not stored, so each batch has a seed of its own.
        seed = int(np.random.SeedSequence([seed, len(earlier)]).generate_state(1)[0])
        self.study.sampler = optuna.samplers.RandomSampler(seed)
        if request.sampler == "tpe":
            # As a "liar", it takes the batch's other trials for poor ones, and so spreads them out.
            self.study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=request.batch, multivariate=True, constant_liar=True, seed=seed
            )
        for _ in range(count):
            trial = self.study.ask(distributions)
            trial.set_user_attr("overrides", overrides_of(trial.params))
        self.save()
        return count > 0

    def tell(self, stage: int, scores: Mapping[int, float]) -> None:
        """Judge the running trials by their scores at a stage, minus infinity for none.

        Those below the median of all trials that have reached the stage are stopped. Optuna's own
        pruners leave out trials that are running or decide one by one, so neither suits a batch.
        """
        study_id = self.storage.get_study_id_from_name(NAME)
        for number, score in scores.items():
            trial_id = self.storage.get_trial_id_from_study_id_trial_number(study_id, number)
            self.storage.set_trial_intermediate_value(trial_id, stage, score)
        reached = [trial.intermediate_values for trial in self.trials()]
        bar = statistics.median(values[stage] for values in reached if stage in values)
        for number, score in scores.items():
            if score == -math.inf or (stage < STAGES[-1] and score < bar):
                self.study.tell(number, state=TrialState.PRUNED)
            elif stage == STAGES[-1]:
                self.study.tell(number, score)
        self.save()

    def save(self) -> None:
        with replacing(self.file, durable=True) as draft:
            draft.write_bytes(b"")  # a kill may have left one
            try:
                with closing(_connect(draft, "rw")) as stored:
                    stored.execute("PRAGMA journal_mode=OFF")
                    self.database.backup(stored)
            except sqlite3.OperationalError as error:  # such as a full disk
                raise OSError(errno.EIO, str(error), str(self.file)) from None


def _connect(file: Path, mode: str) -> sqlite3.Connection:
    """Without SQLite's locks, which some file systems lack: the file is only replaced whole."""
    return sqlite3.connect(f"{file.absolute().as_uri()}?mode={mode}&nolock=1", uri=True)
