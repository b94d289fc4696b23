"""A run that is already on disk: its settings, and how far it has come."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import yaml

from rlrun.config import files, migration, schema, stored
from rlrun.config.flat import flattened, nested
from rlrun.config.folders import HYDRA_FOLDER, SWEEP_FILE
from rlrun.config.interpolation import in_folder
from rlrun.config.schema import Flat
from rlrun.errors import Refusal
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.records.files import replacing, starts_as_marked
from rlrun.records.summary import Summary
from rlrun.records.sweep import STUDY_FILE
from rlrun.settings import Job, RunSettings

CONFIG_FILE = Path(HYDRA_FOLDER, "config.yaml")
CHANGES_FILE = "resumed.json"  # what `rlrun resume` was told to change; the config stays as it was
# None of these changes what has been learnt so far.
LIMITS = ("total_steps", "max_episodes", "solved.stop")
CHANGEABLE = (
    *(*LIMITS, "workers", "device", "eval.episodes", "eval.every_steps"),
    *("checkpoint.every_seconds", "checkpoint.max_time_share"),
)


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    values: Flat
    settings: RunSettings

    def job(self) -> Job:
        return Job(self.settings, nested(self.values), self.folder)

    def summary(self) -> Summary:
        return Summary.standing(self.folder, self.settings.seed)

    def checkpoint(self) -> Checkpoint | None:
        """Once it is known to be whole, and to belong with the run's config and records."""
        if not (self.folder / LATEST).exists():
            return None
        saved = Checkpoint.open(self.folder / LATEST)
        saved.arrays()
        trained_with = dict(flattened(saved.header["config"], ""))
        values = json.loads(json.dumps(self.values))
        for key, then, now in migration.changed_values(trained_with, values):
            if key not in CHANGEABLE:
                raise Refusal(
                    f"{key} is {now} in {self.folder / CONFIG_FILE}, but the checkpoint "
                    f"was trained with {then}. Put that back, or start a new run."
                )
        for name, mark in saved.header["marks"].items():
            if not starts_as_marked(self.folder / name, mark):
                raise Refusal(
                    f"{self.folder / name} is missing or was edited after the checkpoint. Put the "
                    "original back. Without the checkpoints folder, an unfinished run starts over."
                )
        return saved


def read_values(folder: Path, changes: Mapping[str, Any] = MappingProxyType({})) -> Flat:
    """`changes` replace the values of whole keys."""
    file = folder / CONFIG_FILE
    if not file.is_file():
        for name, kind in ((SWEEP_FILE, "sweep"), (STUDY_FILE, "search")):
            if (folder / name).is_file():
                raise Refusal(f"{folder} is a {kind}. Name one of the runs' folders inside it.")
        raise Refusal(
            f"{folder} is not a run's folder: it has no {CONFIG_FILE}. Runs are under outputs/."
        )
    try:
        saved = stored.read_config(file)
        return schema.check_values(saved | read_changes(folder) | dict(changes))
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        raise Refusal(f"The config in {folder} is damaged. Restore it from a copy.") from None


def open_run(folder: Path, changes: Mapping[str, Any] = MappingProxyType({})) -> SavedRun:
    values = read_values(folder, changes)
    os.environ.update(stored.read_variables(folder))

    from rlrun.registry import trainer_class  # imports torch

    trainer = trainer_class(values["algo.name"], values.get("algo._target_"))
    values = schema.check_algo_values(values, trainer.Settings)
    return SavedRun(folder, values, schema.to_settings(in_folder(values, folder), trainer.Settings))


def read_changes(folder: Path) -> Flat:
    file = folder / CHANGES_FILE
    return json.loads(files.read_text(file)) if file.is_file() else {}


def add_changes(folder: Path, changes: Flat) -> None:
    text = json.dumps(read_changes(folder) | changes, indent=2) + "\n"
    with replacing(folder / CHANGES_FILE, durable=True) as draft:
        draft.write_text(text, encoding="utf-8")
