"""The overrides that a stored run can still take: to go on, and to be evaluated."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from omegaconf import OmegaConf

from rlrun.config import schema
from rlrun.config.composer import hydra_errors_as_refusals
from rlrun.config.overrides import Override, comma_hint, line_of, parse
from rlrun.config.saved import CHANGEABLE
from rlrun.config.schema import Flat
from rlrun.errors import Refusal, did_you_mean

# A name has either a fixed value or a range, so setting it in one mapping takes it from the other.
RIVALS = {"kwargs": "randomize", "randomize": "kwargs"}
LIMIT = "max_episode_steps"


def resume_changes(typed: Sequence[Override], exempt: Collection[Override]) -> Flat:
    """The `exempt` ones are for the caller to apply."""
    for override in typed:
        if (key := override.key_or_group) not in CHANGEABLE and override not in exempt:
            raise Refusal(
                f"{key} cannot be changed on resume.{did_you_mean(key, CHANGEABLE)} Start a new "
                f"run to change it. These can be: {', '.join(CHANGEABLE)}."
            )
        if override.is_sweep_override() or override.is_delete():
            raise Refusal(f"{line_of(override)}: give {key} one value.")
    return {o.key_or_group: o.value() for o in typed if o not in exempt}


def evaluation_changes(values: Mapping[str, Any], lines: Sequence[str]) -> dict[str, Any]:
    """The keys that may differ from training, with the overrides applied."""
    env: Any = OmegaConf.create({name: values[f"env.{name}"] for name in (*RIVALS, LIMIT)})
    for line in lines:
        override = parse(line)
        key, value = override.key_or_group, override.value()
        name, *inner = key.removeprefix("env.").split(".")
        if key != f"env.{LIMIT}" and not (key.startswith("env.") and name in RIVALS):
            raise Refusal(
                f"{key} cannot be changed for an evaluation: only env.kwargs, env.randomize and"
                " env.max_episode_steps can. See rlrun eval --help for --episodes and --seed."
            )
        if override.is_sweep_override():
            hint = comma_hint(override.get_value_string())
            raise Refusal(f"{line} gives several values.{hint} Evaluate one at a time.")
        if override.is_delete():
            if len(inner) != 1 or inner[0] not in env[name]:
                raise Refusal(f"{line}: the run has no such entry of a mapping to delete.")
            del env[name][inner[0]]
            continue
        if name in RIVALS:
            for entry in inner[:1] or schema.convert(key, value, Mapping[str, Any]):
                env[RIVALS[name]].pop(entry, None)
        with hydra_errors_as_refusals():
            OmegaConf.update(env, key.removeprefix("env."), value, merge=value != {})
    changed: Any = OmegaConf.to_container(env)
    return {f"env.{name}": value for name, value in changed.items()}
