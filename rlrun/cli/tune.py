"""`rlrun tune`: its arguments, and starting or resuming a search."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rlrun.errors import Refusal
from rlrun.output import require_extra
from rlrun.records.sweep import STUDY_FILE

if TYPE_CHECKING:
    from rlrun.tune.space import Space
    from rlrun.tune.study import Request, Study

# name: (default, metavar, help)
COUNTS = {
    "trials": (32, "N", "settings to try"),
    "seeds": (4, "K", "runs of each trial"),
    "batch": (8, "B", "trials that train together before the next are chosen"),
    "confirm": (8, "C", "fresh seeds on which the winner is trained again"),
}

EPILOG = """\
searched keys, in quotes for the shell; all other overrides are fixed:
  'optimizer.lr=tag(log,interval(1e-5,1e-2))'   a real number, on a log scale
  'algo.gamma=interval(0.9,0.999)'              a real number
  'algo.epochs=int(interval(1,10))'             a whole number
  'algo.rollout_steps=range(8,33,8)'            8, 16, 24 or 32
  'network.hidden=[32],[64,64]' optimizer=adam,rmsprop
                                                one of the choices"""


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "rlrun tune",
        description="Search for good settings, confirm them, and write them as an experiment.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", default=[])
    for name, (default, metavar, text) in COUNTS.items():
        parser.add_argument(f"--{name}", metavar=metavar, help=f"{text} (default: {default})")
    parser.add_argument("--sampler", choices=("tpe", "random"), help="(default: tpe)")
    parser.add_argument("--no-early-stop", action="store_true", help="train poor trials to the end")
    parser.add_argument("--config-dir", metavar="DIR", help="also look for YAML files in DIR")
    parser.add_argument("--resume", metavar="DIR", help="go on with a search; --trials extends it")
    flags = vars(parser.parse_intermixed_args(arguments))
    lines = flags.pop("overrides")
    if folder := flags.pop("resume", None):
        changes = [f"{name}={value}" for name, value in flags.items()]
        return resume(Path(folder).expanduser(), [*changes, *lines])
    for name, _, value in (line.partition("=") for line in lines):
        if name in (*COUNTS, "sampler"):
            raise Refusal(f"{name} is an option of the search, not a key. Write --{name} {value}.")
    require_extra("tune")

    from rlrun.config import files, folders, naming
    from rlrun.config.composer import hydra_errors_as_refusals
    from rlrun.records.lock import locked
    from rlrun.tune.space import Space
    from rlrun.tune.study import Request, Study

    config_dir = flags.get("config_dir")
    request = Request(
        overrides=lines,
        config_dir=config_dir and str(files.config_folder(config_dir, "--config-dir")),
        sampler=flags.get("sampler", "tpe"),
        stop_early="no_early_stop" not in flags,
        **{name: _count(name, flags.get(name, default)) for name, (default, *_) in COUNTS.items()},
    )
    with hydra_errors_as_refusals():
        space = Space(request.overrides, request.config_dir)
        _check_size(request, space)
        jobs = [plan.resolved for plan in space.probes]
        with folders.refusing_os_errors():
            name = naming.sweep_name(jobs, "tune")
            root = folders.make_root(space.hydra_config, jobs, name)
        with locked(root):
            with folders.refusing_os_errors():
                study = Study.create(root / STUDY_FILE, request, space.configs())
            return _search(space, study, root)


def resume(root: Path, changes: Sequence[str]) -> int:
    require_extra("tune")

    from rlrun.config.composer import hydra_errors_as_refusals
    from rlrun.records.lock import locked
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
        return _search(space, study, root)


def _search(space: "Space", study: "Study", root: Path) -> int:
    from rlrun.config.environment import variables_set

    with variables_set(space.variables):
        from rlrun.tune.conclusion import conduct  # imports torch, so only after the cheap checks

        return conduct(space, study, root)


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
    from rlrun.config.schema import convert
    from rlrun.settings import Count

    return convert(name, value, Count)


def _check_size(request: "Request", space: "Space") -> None:
    from rlrun.config.overrides import JOB_LIMIT

    jobs = request.trials * request.seeds + 2 * request.confirm
    if jobs > JOB_LIMIT:
        raise Refusal(
            f"This search has {jobs:,} jobs, more than the limit of {JOB_LIMIT:,}."
            " Use fewer trials or seeds."
        )
    if space.seed + jobs >= 2**32:
        raise Refusal(f"A search counts its seeds up from seed={space.seed}. Give a lower one.")
