"""Making the folders of a run or a sweep, each with its `.hydra/`. No existing run is touched."""

import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf._utils import OmegaConfDumper

from rlrun.cli import naming
from rlrun.cli.composer import Composer
from rlrun.cli.overrides import line_of
from rlrun.cli.resolver import Resolved
from rlrun.errors import Refusal
from rlrun.records.summary import SUMMARY_FILE

OUTPUTS = Path("outputs")
HYDRA_FOLDER = ".hydra"
SWEEP_FILE = "multirun.yaml"


class _Dumper(yaml.CSafeDumper):
    """Writes what OmegaConf would, several times faster."""


_Dumper.add_representer(str, OmegaConfDumper.str_representer)  # type: ignore[arg-type]


def make_run_folder(composer: Composer, hydra_config: DictConfig, job: Resolved) -> Path:
    with refusing_os_errors():
        if OmegaConf.is_missing(hydra_config.hydra.run, "dir"):
            folder = _new_folder(naming.run_name(job))
        else:
            folder = _empty_folder(composer.whole_config(hydra_config, job), "hydra.run.dir")
        _write_hydra_folder(folder, job, _plain(hydra_config))
    return folder


def make_sweep_folders(
    composer: Composer, hydra_config: DictConfig, jobs: Sequence[Resolved], swept: Collection[str]
) -> tuple[Path, list[Path]]:
    """The sweep's folder, and each job's."""
    if OmegaConf.is_missing(hydra_config.hydra.sweep, "subdir"):
        names = naming.job_names(jobs, swept)
    else:
        names = _typed_job_names(composer, hydra_config, jobs)
    with refusing_os_errors():
        root = make_root(composer, hydra_config, jobs[0], naming.sweep_name(jobs))
        node = _plain(hydra_config)
        _write_new(root / SWEEP_FILE, {"hydra": node})
        for number, (job, name) in enumerate(zip(jobs, names, strict=True)):
            (root / name).mkdir(parents=True)
            numbered = node | {"job": node["job"] | {"id": str(number), "num": number}}
            _write_hydra_folder(root / name, job, numbered)
    return root, [root / name for name in names]


def make_root(composer: Composer, hydra_config: DictConfig, job: Resolved, name: str) -> Path:
    """The empty folder of a sweep or a search: `hydra.sweep.dir`, or else a new one."""
    if OmegaConf.is_missing(hydra_config.hydra.sweep, "dir"):
        return _new_folder(name)
    return _empty_folder(composer.whole_config(hydra_config, job), "hydra.sweep.dir")


def add_job_folders(hydra_config: DictConfig, jobs: Mapping[Path, Resolved]) -> None:
    """Set up those of a search's jobs that have not started. A kill can leave one half made."""
    node = _plain(hydra_config)
    for folder, job in jobs.items():
        if not (folder / SUMMARY_FILE).exists():
            shutil.rmtree(folder / HYDRA_FOLDER, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            _write_hydra_folder(folder, job, node)


def _typed_job_names(
    composer: Composer, hydra_config: DictConfig, jobs: Sequence[Resolved]
) -> list[str]:
    names = []
    for number, job in enumerate(jobs):
        hydra = composer.whole_config(hydra_config, job).hydra
        hydra.job.id = hydra.job.num = number
        names.append(str(hydra.sweep.subdir))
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


def _empty_folder(config: DictConfig, key: str) -> Path:
    folder = Path(OmegaConf.select(config, key)).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise Refusal(f"{key}={folder} is not empty, and no run is overwritten. Choose another.")
    return folder


def _write_hydra_folder(folder: Path, job: Resolved, node: dict[str, Any]) -> None:
    lines = [line_of(override) for override in job.overrides]
    runtime = {"output_dir": str(folder.absolute()), "choices": dict(job.stack.choices)}
    node = node | {
        "overrides": node["overrides"] | {"task": lines},
        "job": node["job"] | {"override_dirname": ",".join(sorted(lines))},
        "runtime": node["runtime"] | runtime,
    }
    (folder / HYDRA_FOLDER).mkdir()  # fails if another launch has just taken the same folder
    _write_new(folder / HYDRA_FOLDER / "config.yaml", job.config)
    _write_new(folder / HYDRA_FOLDER / "overrides.yaml", lines)
    _write_new(folder / HYDRA_FOLDER / "hydra.yaml", {"hydra": node})


def _plain(hydra_config: DictConfig) -> dict[str, Any]:
    node: Any = OmegaConf.to_container(hydra_config.hydra, enum_to_str=True)
    return {key: value for key, value in node.items() if key not in ("help", "hydra_help")}


def _write_new(file: Path, content: object) -> None:
    with file.open("x", encoding="utf-8") as stream:
        yaml.dump(content, stream, _Dumper, allow_unicode=True, sort_keys=False)


@contextmanager
def refusing_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal(
            f"Cannot make {error.filename or 'the output folder'}: {error.strerror}."
            " Choose another place with hydra.run.dir= (hydra.sweep.dir= for a sweep)."
        ) from None
