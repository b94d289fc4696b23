"""`hydra.job.env_set`: the environment variables that a job runs with."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rlrun.config.interpolation import OUTPUT_DIR
from rlrun.errors import Refusal

ENV_SET = "hydra.job.env_set"
Variables = Mapping[str, str]


def as_variables(values: Mapping[Any, Any]) -> dict[str, str]:
    for name, value in values.items():
        is_single = not (value is None or isinstance(value, dict | list))
        if not (name and is_single) or "=" in str(name) or "\0" in f"{name}{value}":
            raise Refusal(f"{ENV_SET}.{name} must be a variable's name, with text or a number.")
    return {str(name): str(value) for name, value in values.items()}


def shared_variables(jobs: Sequence[Variables]) -> Variables:
    """Jobs train side by side in one process, and libraries read their variables only once."""
    first = jobs[0]
    for other in jobs[1:]:
        for name in first.keys() | other.keys():
            if first.get(name) != other.get(name) or OUTPUT_DIR in first[name]:
                raise Refusal(
                    f"{ENV_SET}.{name} differs between jobs, but they share their processes. Pass"
                    " the value in env.kwargs, or train each job with a command of its own."
                )
    return first


@contextmanager
def variables_set(variables: Variables) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
