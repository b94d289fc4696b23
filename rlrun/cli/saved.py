"""The settings of a run that is already on disk."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import yaml

from rlrun.cli import files, schema
from rlrun.cli.folders import HYDRA_FOLDER, SWEEP_FILE
from rlrun.cli.resolver import flattened
from rlrun.cli.schema import Flat
from rlrun.errors import Refusal
from rlrun.records.files import replacing
from rlrun.settings import RunSettings

CONFIG_FILE = Path(HYDRA_FOLDER, "config.yaml")
CHANGES_FILE = "resumed.json"  # what `rlrun resume` was told to change; the config stays as it was


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    values: Flat
    settings: RunSettings


def read_values(folder: Path, changes: Mapping[str, Any] = MappingProxyType({})) -> Flat:
    """`changes` replace the values of whole keys."""
    file = folder / CONFIG_FILE
    if (folder / SWEEP_FILE).is_file():
        raise Refusal(f"{folder} is a sweep. Name one of the runs' folders inside it.")
    if not file.is_file():
        raise Refusal(
            f"{folder} is not a run's folder: it has no {CONFIG_FILE}. Runs are under outputs/."
        )
    try:
        saved = dict(flattened(yaml.load(files.read_text(file), yaml.CSafeLoader), f"{file}: "))
        return schema.check_values(saved | read_changes(folder) | dict(changes))
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        raise Refusal(f"The config in {folder} is damaged. Restore it from a copy.") from None


def open_run(folder: Path, changes: Mapping[str, Any] = MappingProxyType({})) -> SavedRun:
    values = read_values(folder, changes)

    from rlrun.registry import trainer_class  # imports torch

    trainer = trainer_class(values["algo.name"], values.get("algo._target_"))
    values = schema.check_algo_values(values, trainer.Settings)
    return SavedRun(folder, values, schema.to_settings(values, trainer.Settings))


def read_changes(folder: Path) -> Flat:
    file = folder / CHANGES_FILE
    return json.loads(files.read_text(file)) if file.is_file() else {}


def add_changes(folder: Path, changes: Flat) -> None:
    text = json.dumps(read_changes(folder) | changes, indent=2) + "\n"
    with replacing(folder / CHANGES_FILE, durable=True) as draft:
        draft.write_text(text, encoding="utf-8")
