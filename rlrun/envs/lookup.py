"""From the id that a user typed to Gymnasium's record of that env."""

import sys
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

from rlrun.errors import Refusal, did_you_mean
from rlrun.usercode.modules import load, package_of


def find_registration(env_id: str) -> Registration:
    """Look up `Name-v1`, `module:Name-v1`, or `Name` for its newest version."""
    module, _, name = env_id.rpartition(":")
    if module:
        _import(module, env_id)
    if name in gym.registry:
        return gym.registry[name]
    newest = newest_id(name)
    if newest is None:
        _refuse_shadowed(module)
        raise Refusal(f"env.id={env_id} is not a registered env.{_hint(module, name)}")
    if parse_env_id(name)[2] is not None:
        fix = env_id.removesuffix(name) + newest
        raise Refusal(f"Gymnasium does not have the version env.id={env_id}. Use env.id={fix}.")
    return gym.registry[newest]


def newest_id(name: str) -> str | None:
    """The newest registered version of the env with this id, if there is any."""
    try:
        namespace, stem, _ = parse_env_id(name)
    except gym.error.Error:
        return None
    newest = get_env_id(namespace, stem, find_highest_version(namespace, stem))
    return newest if newest in gym.registry else None


def _import(module: str, env_id: str) -> None:
    try:
        load(f"{module}:")
    except (Exception, SystemExit) as error:
        _refuse_shadowed(module)
        absent = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(
            f"{error.name}."
        )
        if absent:
            raise Refusal(
                f"env.id={env_id} needs the module {module}, which was not found. "
                "Put it in the working directory or install it."
            ) from error
        raise Refusal(
            f"env.id={env_id} needs the module {module}, but importing it raised {describe(error)}"
        ) from error


def _refuse_shadowed(module: str) -> None:
    """Python finds the standard library and installed packages before the working directory."""
    name = package_of(module)
    found = sys.modules.get(name)
    for own in (Path(f"{name}.py"), Path(name, "__init__.py")) if found else ():
        if (
            own.is_file()
            and own.resolve() != Path(getattr(found, "__file__", None) or "").resolve()
        ):
            raise Refusal(
                f"{own} is never imported, as Python already has a module named {name}. Rename it."
            )


def _hint(module: str, name: str) -> str:
    # Old versions would win as often as the current one, so offer one only for its exact spelling.
    valid = [known for known in gym.registry if known.lower() == name.lower()] or [
        known for known in gym.registry if known == newest_id(known)
    ]
    if "/" in name:  # probably another package's env, which no plain id resembles
        valid = [known for known in valid if "/" in known]
    if nearest := did_you_mean(name, valid):
        return nearest
    if module:
        return f" The module {module} must call gymnasium.register with that id."
    return " See `rlrun list`, or name the module that registers it: env.id=my_module:MyEnv-v0."


def describe(error: BaseException) -> str:
    """An exception's type and the first line of its message, as the end of a sentence."""
    message = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {message}." if message else f"{type(error).__name__}."
