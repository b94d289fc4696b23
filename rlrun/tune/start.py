"""Starts a search or resumes one. It imports little, so that a refusal comes at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rlrun.config import files, folders, naming, schema
from rlrun.config.composer import hydra_errors_as_refusals
from rlrun.config.overrides import JOB_LIMIT
from rlrun.errors import Refusal
from rlrun.output import require_extra
from rlrun.records.lock import locked
from rlrun.records.sweep import STUDY_FILE
from rlrun.settings import Count
from rlrun.tune.options import COUNTS, Sampler

if TYPE_CHECKING:
    from rlrun.launch.results import Launched
    from rlrun.tune.conclusion import Searched
    from rlrun.tune.search import SearchReporter
    from rlrun.tune.space import Space
    from rlrun.tune.study import Request, Study


@hydra_errors_as_refusals()
def start_search(
    overrides: Sequence[str],
    reporter: "SearchReporter",
    counts: Mapping[str, object],
    *,
    sampler: str,
    stop_early: bool,
    config_dir: str | None,
) -> "Searched":
    """`counts` has any of `COUNTS`."""
    for name, _, value in (line.partition("=") for line in overrides):
        if name in (*COUNTS, "sampler"):
            raise Refusal(f"{name} is an option of the search, not a key. Write --{name} {value}.")
    require_extra("tune")

    from rlrun.tune.space import Space
    from rlrun.tune.study import Request, Study

    request = Request(
        overrides=list(overrides),
        config_dir=config_dir and str(files.config_folder(config_dir, "--config-dir")),
        sampler=schema.convert("sampler", sampler, Sampler),
        stop_early=stop_early,
        **{name: _count(name, counts.get(name, default)) for name, default in COUNTS.items()},
    )
    space = Space(request.overrides, request.config_dir)
    _check_size(request, space)
    jobs = [plan.resolved for plan in space.probes]
    with folders.refusing_os_errors():
        root = folders.make_root(space.hydra_config, jobs, naming.sweep_name(jobs, "tune"))
    with locked(root):
        with folders.refusing_os_errors():
            study = Study.create(root / STUDY_FILE, request, space.configs())
        return _conduct(space, study, root, reporter)


def resume_any(
    root: Path, overrides: Sequence[str], reporter: "SearchReporter"
) -> "Launched | Searched":
    """Whichever the folder holds: a run, a sweep or a search."""
    if (root / STUDY_FILE).is_file():
        return resume_search(root, overrides, reporter)
    from rlrun.launch.resume import resume

    return resume(root, overrides, reporter)


def resume_search(root: Path, changes: Sequence[str], reporter: "SearchReporter") -> "Searched":
    require_extra("tune")

    from rlrun.tune.space import Space
    from rlrun.tune.study import Study

    if not (root / STUDY_FILE).is_file():
        raise Refusal(f"{root} is not a search's folder: it has no {STUDY_FILE}.")
    with locked(root), hydra_errors_as_refusals():
        study = Study.open(root / STUDY_FILE)
        request = _changed(study.request, changes)
        if request.trials < (started := len(study.trials())):
            raise Refusal(
                f"{root} already has {started} trials. The number counts from the search's start,"
                " so give a larger one."
            )
        space = Space(request.overrides, request.config_dir)
        space.refuse_changes(study.configs)
        _check_size(request, space)
        study.request = request
        return _conduct(space, study, root, reporter)


def _conduct(space: "Space", study: "Study", root: Path, reporter: "SearchReporter") -> "Searched":
    from rlrun.tune.conclusion import conduct  # imports torch

    return conduct(space, study, root, reporter)


def _changed(request: "Request", changes: Sequence[str]) -> "Request":
    for line in changes:
        key, _, value = line.partition("=")
        if key == "trials":
            request = replace(request, trials=_count(key, value))
        elif key == "workers":
            request = replace(request, overrides=[*request.overrides, line])
        else:
            raise Refusal(
                f"{key} cannot be changed when a search resumes; only trials and workers can."
                " Start a new search to change it."
            )
    return request


def _count(name: str, value: object) -> int:
    return schema.convert(name, value, Count)


def _check_size(request: "Request", space: "Space") -> None:
    jobs = request.trials * request.seeds + 2 * request.confirm
    if jobs > JOB_LIMIT:
        raise Refusal(
            f"This search has {jobs:,} jobs, more than the limit of {JOB_LIMIT:,}."
            " Use fewer trials or seeds."
        )
    if space.seed + jobs >= 2**32:
        raise Refusal(f"A search counts its seeds up from seed={space.seed}. Give a lower one.")
