"""The `hydra` node as plain containers: one job's own, and what a sweep's jobs must share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hydra._internal.config_loader_impl import get_overrides_dirname
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from rlrun.config.interpolation import OUTPUT_DIR, escaped
from rlrun.config.overrides import line_of

Node = dict[str, Any]
JOB_NUMBER = r"hydra[.:]\s*job\.(num|id)"

# Settings that each job may have for itself, or that mean nothing to a sweep.
_NOT_SHARED = tuple(
    f"hydra.{key}"
    for key in ("job.env_", "job.override_dirname", "overrides", "runtime", "mode", "run.")
)


def plain_node(hydra_config: DictConfig) -> Node:
    node: Any = OmegaConf.to_container(hydra_config.hydra, enum_to_str=True)
    return {key: value for key, value in node.items() if key not in ("help", "hydra_help")}


def job_node(
    node: Node, overrides: Sequence[Override], choices: Mapping[str, Any], number: int | None
) -> Node:
    """`number` is the job's place in a sweep. A single run is job 0, unless it was given one."""
    mode = "RUN" if number is None else "MULTIRUN"
    if number is None:
        number = 0 if node["job"]["num"] == "???" else node["job"]["num"]
    name = get_overrides_dirname(list(overrides), **node["job"]["config"]["override_dirname"])
    job = {"id": str(number), "num": number, "override_dirname": escaped(name)}
    return node | {
        "mode": mode,
        "overrides": node["overrides"] | {"task": escaped([line_of(o) for o in overrides])},
        "job": node["job"] | job,
        "runtime": node["runtime"] | {"output_dir": OUTPUT_DIR, "choices": dict(choices)},
    }


def differing_keys(first: Node, second: Node) -> list[str]:
    """Of the settings that hold for a whole sweep."""
    ours, theirs = dict(_leaves("hydra", first)), dict(_leaves("hydra", second))
    keys = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    return [key for key in keys if not key.startswith(_NOT_SHARED)]


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(f"{key}.{name}", item)
    else:
        yield key, value
