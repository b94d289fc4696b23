"""Keeps configs working that were written before some key existed: a run's, a checkpoint's, a
search's, and users' own YAML files. They are completed in memory, and stay on disk as they are."""

from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from typing import Any, NamedTuple


class Added(NamedTuple):
    value: Any  # that keeps the earlier behaviour, as JSON holds it. It need not be the default
    only: tuple[str, ...] = ()  # the algos or optimizers that have the key, unless all do


# Every key that conf/ has gained since release 0.2.0.
ADDED_KEYS: dict[str, Added] = {
    "algo.target_kl": Added(None, only=("ppo",)),
    "network.affine": Added(True),
    "network.critic_hidden": Added(None),
    "network.norm": Added("none"),
}


def missing_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Of the added keys that this config should have and lacks. Both are by dotted key."""
    return {
        key: deepcopy(added.value)
        for key, added in ADDED_KEYS.items()
        if key not in values
        and (not added.only or values.get(f"{key.partition('.')[0]}.name") in added.only)
    }


def fitted_to_trainer(
    values: Mapping[str, Any], keys: Collection[str], built_in: Collection[str]
) -> dict[str, Any]:
    """For a trainer with these `algo.*` keys, of which it has inherited the `built_in` ones. Its
    name does not tell: a subclass gains the added keys, and a copy of an older file does not."""
    fitted = dict(values)
    for key, added in ADDED_KEYS.items():
        if key in built_in:
            fitted.setdefault(key, deepcopy(added.value))
        elif key.startswith("algo.") and key not in keys and fitted.get(key) == added.value:
            fitted.pop(key, None)
    return fitted


def changed_values(
    then: Mapping[str, Any], now: Mapping[str, Any]
) -> Iterator[tuple[str, Any, Any]]:
    """(key, then, now) wherever a stored config and today's differ. Both are as JSON holds them."""
    implied = {key: added.value for key, added in ADDED_KEYS.items()}
    now = {**implied, **now}
    for key, value in {**implied, **then}.items():
        if now.get(key) != value:
            yield key, value, now.get(key)
