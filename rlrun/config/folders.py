"""Making the folders of a run or a sweep, each with its `.hydra/`. No existing run is touched."""

import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf._utils import OmegaConfDumper

from rlrun.config import naming
from rlrun.config.environment import ENV_SET
from rlrun.config.flat import plain
from rlrun.config.hydra_node import Node, job_node, plain_node
from rlrun.config.interpolation import OUTPUT_DIR, escaped, in_folder
from rlrun.config.overrides import line_of
from rlrun.config.resolver import Resolved
from rlrun.config.spelling import meaning
from rlrun.config.stored import DERIVED_FILE, HYDRA_FOLDER
from rlrun.errors import Refusal
from rlrun.records.summary import SUMMARY_FILE

OUTPUTS = Path("outputs")
SWEEP_FILE = "multirun.yaml"


class _Dumper(yaml.CSafeDumper):
    """Writes what OmegaConf would, several times faster."""


def _represent_text(dumper: Any, text: str) -> Any:
    if meaning(text):  # unquoted, it would be refused
        return dumper.represent_scalar(dumper.DEFAULT_SCALAR_TAG, text, style="'")
    return OmegaConfDumper.str_representer(dumper, text)


_Dumper.add_representer(str, _represent_text)


def to_yaml(content: object) -> str:
    return yaml.dump(plain(content), None, _Dumper, allow_unicode=True, sort_keys=False)


def make_run_folder(hydra_config: DictConfig, job: Resolved) -> Path:
    with refusing_os_errors():
        if OmegaConf.is_missing(hydra_config.hydra.run, "dir"):
            folder = _new_folder(naming.run_name(job))
        else:
            folder = _empty_folder([job], "hydra.run.dir")
        _write_hydra_folder(folder, job, plain_node(hydra_config))
    return folder


def make_sweep_folders(
    hydra_config: DictConfig, jobs: Sequence[Resolved], swept: Collection[str]
) -> tuple[Path, list[Path]]:
    """The sweep's folder, and each job's."""
    if OmegaConf.is_missing(hydra_config.hydra.sweep, "subdir"):
        names = naming.job_names(jobs, swept)
    else:
        names = _typed_job_names(jobs)
    with refusing_os_errors():
        root = make_root(hydra_config, jobs, naming.sweep_name(jobs))
        node = plain_node(hydra_config)
        _write_new(root / SWEEP_FILE, {"hydra": node})
        for job, name in zip(jobs, names, strict=True):
            (root / name).mkdir(parents=True)
            _write_hydra_folder(root / name, job, node)
    return root, [root / name for name in names]


def make_root(hydra_config: DictConfig, jobs: Sequence[Resolved], name: str) -> Path:
    """The empty folder of a sweep or a search: `hydra.sweep.dir`, or else a new one."""
    if OmegaConf.is_missing(hydra_config.hydra.sweep, "dir"):
        return _new_folder(name)
    written = plain_node(hydra_config)["sweep"]["dir"]
    may_differ = re.search(r"\$\{(?!now:|oc\.env:)", written)
    return _empty_folder(jobs if may_differ else jobs[:1], "hydra.sweep.dir")


def add_job_folders(hydra_config: DictConfig, jobs: Mapping[Path, Resolved]) -> None:
    """Set up those of a search's jobs that have not started. A kill can leave one half made."""
    node = plain_node(hydra_config)
    for folder, job in jobs.items():
        if not (folder / SUMMARY_FILE).exists():
            shutil.rmtree(folder / HYDRA_FOLDER, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            _write_hydra_folder(folder, job, node)


def _typed_path(job: Resolved, key: str) -> str:
    if OUTPUT_DIR in (path := str(job.scope().get(key))):
        raise Refusal(f"{key} decides hydra.runtime.output_dir, so it cannot depend on it.")
    return path


def _typed_job_names(jobs: Sequence[Resolved]) -> list[str]:
    names = [_typed_path(job, "hydra.sweep.subdir") for job in jobs]
    if len(set(names)) < len(names):
        raise Refusal("hydra.sweep.subdir gives two jobs one folder. Include ${hydra.job.num}.")
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in names):
        raise Refusal("hydra.sweep.subdir must stay inside the sweep's folder.")
    return names


def _new_folder(name: str) -> Path:
    OUTPUTS.mkdir(exist_ok=True)
    suffixes = naming.suffixes()
    stamped = f"{name}-{datetime.now():%m%d-%H%M%S}"
    while True:
        folder = OUTPUTS / (stamped + next(suffixes))
        try:
            folder.mkdir()  # atomic: of two launches in one second, only one succeeds
        except FileExistsError:
            continue
        return folder


def _empty_folder(jobs: Sequence[Resolved], key: str) -> Path:
    path, *others = {_typed_path(job, key) for job in jobs}
    if others:
        raise Refusal(f"{key} differs between jobs. Put what varies in hydra.sweep.subdir.")
    folder = Path(path).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise Refusal(f"{key}={folder} is not empty, and no run is overwritten. Choose another.")
    return folder


def _write_hydra_folder(folder: Path, job: Resolved, node: Node) -> None:
    node = job_node(node, job.overrides, job.stack.choices, job.number)
    node["job"]["env_set"] = escaped(job.variables)
    finished = job.values | {ENV_SET: job.variables}
    derived: dict[str, Any] = {
        "keys": {key: {"formula": f, "value": finished[key]} for key, f in job.formulas.items()}
    }
    if OUTPUT_DIR in repr(finished):
        derived["output_dir"] = str(folder.absolute())
    (folder / HYDRA_FOLDER).mkdir()  # fails if another launch has just taken the same folder
    _write_new(folder / HYDRA_FOLDER / DERIVED_FILE, derived)
    _write_new(folder / HYDRA_FOLDER / "config.yaml", in_folder(job.config, folder))
    _write_new(folder / HYDRA_FOLDER / "overrides.yaml", [line_of(o) for o in job.overrides])
    _write_new(folder / HYDRA_FOLDER / "hydra.yaml", {"hydra": in_folder(node, folder)})


def _write_new(file: Path, content: object) -> None:
    with file.open("x", encoding="utf-8") as stream:
        stream.write(to_yaml(content))


@contextmanager
def refusing_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal(
            f"Cannot make {error.filename or 'the output folder'}: {error.strerror}."
            " Choose another place with hydra.run.dir= (hydra.sweep.dir= for a sweep)."
        ) from None
