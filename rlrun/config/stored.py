"""Reading a run's `.hydra/`: to open the run, or to train it again with `--config-path`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.config import files, limits, migration, schema
from rlrun.config.environment import ENV_SET, as_variables
from rlrun.config.flat import flattened, map_text, nested
from rlrun.config.interpolation import OUTPUT_DIR, escaped, in_folder
from rlrun.config.overrides import parse
from rlrun.config.schema import Flat
from rlrun.errors import Refusal

HYDRA_FOLDER = ".hydra"
# config.yaml holds finished values. This says which came from others, and how.
DERIVED_FILE = "derived.yaml"
DAMAGE = (
    yaml.YAMLError,
    OmegaConfBaseException,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
)


def read_yaml(file: Path) -> Any:
    text = files.read_text(file, files.MAX_BYTES * limits.STORED_SCALE)
    limits.check_yaml(text, file, is_stored=True)
    return yaml.load(text, yaml.CSafeLoader)


def read_config(file: Path) -> Flat:
    """The values of a run's config.yaml. Where they held its folder, `in_folder` completes them."""
    values = dict(flattened(read_yaml(file), f"{file}: "))
    return _without_folder(values | migration.missing_values(values), _derived(file.parent))


def read_variables(folder: Path) -> dict[str, str]:
    """The environment variables that the run in this folder was started with."""
    try:
        return in_folder(_variables(folder / HYDRA_FOLDER), folder)
    except DAMAGE:
        raise _damaged(folder / HYDRA_FOLDER) from None


def is_stored_config(file: Path) -> bool:
    return file.name == "config.yaml" and file.with_name("overrides.yaml").is_file()


def as_written(file: Path, config: dict[Any, Any]) -> dict[str, Any]:
    """A stored config whose derived values follow their sources again, unless they were edited."""
    try:
        derived = _derived(file.parent)
        values = _without_folder(dict(flattened(config, f"{file}: ")), derived)
        derived = derived or _derived_from_overrides(file.parent, values)
        values[ENV_SET] = _variables(file.parent)
        for key, value in values.items():
            if key in derived["keys"] and derived["keys"][key]["value"] == value:
                values[key] = derived["keys"][key]["formula"]
            elif key == ENV_SET:
                values[key] = escaped(value)
        job = {"env_set": values.pop(ENV_SET)}
    except DAMAGE:
        raise _damaged(file.parent) from None
    return {"hydra": {"job": job}} | nested(values)


def _derived(folder: Path) -> dict[str, Any]:
    return read_yaml(folder / DERIVED_FILE) if (folder / DERIVED_FILE).is_file() else {}


def _derived_from_overrides(folder: Path, values: Flat) -> dict[str, Any]:
    """For a folder with no such file. The critic's rate is taken to have followed the actor's if it
    has that value and was not typed."""
    rate, formulas = "optimizer.critic_lr", dict[str, Any]()
    if values[rate] == schema.critic_rate(values["optimizer.lr"], values[f"{rate}_scale"]):
        formulas[rate] = None
    for line in read_yaml(folder / "overrides.yaml"):
        with suppress(Refusal):  # it is too unclear to be typed today, but its value is stored
            override = parse(line)
            key, value = override.key_or_group, override.value()
            is_section = key in schema.SECTIONS and isinstance(value, dict)
            for name, item in flattened({key: value}, "") if is_section else [(key, value)]:
                if isinstance(item, str) and "${" in item and ":" not in item:
                    formulas[name] = item
                elif name != rate or item is not None:
                    formulas.pop(name, None)
    return {"keys": {k: {"value": values.get(k), "formula": f} for k, f in formulas.items()}}


def _variables(folder: Path) -> dict[str, str]:
    if not (file := folder / "hydra.yaml").is_file():
        return {}
    node = read_yaml(file)
    if not node["hydra"]["job"]["env_set"]:
        return {}
    with limits.InterpolationBudget():
        values: Any = OmegaConf.to_container(OmegaConf.create(node).hydra.job.env_set, resolve=True)
    return _without_folder(as_variables(values), _derived(folder))


def _without_folder(values: dict[str, Any], derived: dict[str, Any]) -> dict[str, Any]:
    if not (folder := derived.get("output_dir")):
        return values
    return map_text(values, lambda text: text.replace(folder, OUTPUT_DIR))


def _damaged(folder: Path) -> Refusal:
    return Refusal(f"The files in {folder} are damaged. Restore them from a copy.")
