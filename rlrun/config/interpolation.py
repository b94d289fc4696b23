"""Interpolations, worked out for one job from its own values and its own `hydra` node."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.config import schema
from rlrun.config.flat import map_text, nested
from rlrun.config.limits import LOOP, InterpolationBudget, check_depth
from rlrun.config.schema import Flat
from rlrun.config.spelling import THOUSANDS
from rlrun.errors import Refusal, first_line

# Stands for ${hydra:runtime.output_dir} in a job's values. A job is checked before it has a folder,
# and jobs that differ only in their folders are one configuration to a ranking.
OUTPUT_DIR = "<output_dir>"
# What depends on when, where or as which job a command runs, and not on the config.
OUTSIDE = re.compile(r"(?<!\\)\$\{\s*((?:hydra[.:]|now:|oc\.env:)[^${}]*)\}")

Value = TypeVar("Value")


def register_resolvers() -> None:
    """Hydra's own give all jobs one `hydra` node, and each job a time of its own."""
    started = datetime.now()
    OmegaConf.register_new_resolver("now", lambda pattern: started.strftime(pattern), replace=True)
    OmegaConf.register_new_resolver("hydra", _hydra_value, replace=True)
    OmegaConf.register_new_resolver("rlrun.critic_lr", schema.critic_rate, replace=True)


def _hydra_value(path: str, *, _root_: DictConfig) -> Any:
    absent = object()
    if (value := OmegaConf.select(_root_, f"hydra.{path}", default=absent)) is absent:
        is_folder = path.endswith("dir")
        advice = " A job's folder is ${hydra:runtime.output_dir}." if is_folder else ""
        raise ValueError(f"hydra.{path} has no value for this job.{advice}")
    return value


def has_interpolation(value: Any) -> bool:
    return "${" in repr(value)


def escaped(value: Any) -> Any:
    """So that OmegaConf reads finished values as they are."""
    return map_text(value, lambda text: re.sub(r"(\\*)\$\{", r"\1\1\\${", text))


def in_folder(value: Value, folder: Path) -> Value:
    """Values or settings, with the job's folder in the place of `OUTPUT_DIR`."""
    if OUTPUT_DIR not in repr(value):
        return value
    return map_text(value, lambda text: text.replace(OUTPUT_DIR, str(folder.absolute())))


class Scope:
    """All that one job's interpolations can refer to."""

    def __init__(self, values: Flat, hydra_node: Callable[[], dict[str, Any]]) -> None:
        self.values, self.hydra_node = values, hydra_node
        self.budget = InterpolationBudget()

    @cached_property
    def config(self) -> DictConfig:
        values = {
            key: float(value) if isinstance(value, str) and THOUSANDS.fullmatch(value) else value
            for key, value in self.values.items()
        }
        if values.get("optimizer.critic_lr") is None:
            rate = "${rlrun.critic_lr:${optimizer.lr},${optimizer.critic_lr_scale}}"
            values["optimizer.critic_lr"] = rate
        return OmegaConf.create(nested(values))

    def get(self, key: str) -> Any:
        """The finished value of a key of the job, or of its `hydra` node."""
        if "hydra" not in self.config and "hydra" in key + repr(self.values):
            self.config.hydra = self.hydra_node()  # only then, as it triples the cost
        try:
            with self.budget:
                value = OmegaConf.select(self.config, key, throw_on_missing=True)
                if OmegaConf.is_config(value):
                    value = OmegaConf.to_container(value, resolve=True)
        except OmegaConfBaseException as error:
            cause = re.sub(r"^(\w+ raised while resolving interpolation: )+", "", first_line(error))
            if re.search("[Rr]ecursi|parent node", cause):
                cause = LOOP
            raise Refusal(f"{error.full_key or key}: {cause}") from None
        check_depth(key.count(".") + 1 + _depth(value), key)
        return value

    def formula(self, written: Any, finished: Any) -> Any:
        """What was written, with only its references to other keys left open. All else is fixed,
        so that a later command gets the same value unless it changes one of those keys."""
        if isinstance(written, dict):
            return {name: self.formula(item, finished[name]) for name, item in written.items()}
        if isinstance(written, list):
            return [self.formula(*pair) for pair in zip(written, finished, strict=True)]
        rest = OUTSIDE.sub("", written) if isinstance(written, str) else ""
        if "${" not in rest or re.search(r"\$\{[^${}]*:", rest):
            return escaped(finished)
        return OUTSIDE.sub(lambda call: escaped(str(self._evaluate(call[0]))), written)

    def _evaluate(self, text: str) -> Any:
        self.config["_text"] = text
        return self.get("_text")


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
