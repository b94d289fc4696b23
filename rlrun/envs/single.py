"""One Gymnasium env, built from the settings. What cannot be built is refused with the cause."""

import inspect
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration

from rlrun.envs.lookup import describe, find_registration, newest_id
from rlrun.errors import Refusal, did_you_mean
from rlrun.settings import EnvSettings
from rlrun.usercode.modules import is_stock, load

# Far from the keys 0, 1, 2... that `SeedSequence.spawn` hands out for a run's other streams.
_RANDOMIZE_STREAM = 2**32 - 1
_SWITCH = re.compile(r"[nyft01]|no?ne|null|no|yes|on|off|f[alse]{3,4}|t[rue]{2,3}", re.IGNORECASE)
_EXTRAS = {"box2d": "Box2D", "mujoco": "MuJoCo"}


def make_env(settings: EnvSettings, seed: int, render_mode: str | None = None) -> gym.Env:
    """One copy, not yet reset, with its own draw of `settings.randomize`."""
    stream = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_RANDOMIZE_STREAM,)))
    kwargs: dict[str, Any] = {
        key: float(stream.uniform(*ends)) for key, ends in sorted(settings.randomize.items())
    }
    if render_mode is not None:
        kwargs["render_mode"] = render_mode
    return build_env(settings, kwargs)


def build_env(settings: EnvSettings, extra_kwargs: Mapping[str, Any]) -> gym.Env:
    """One copy, with `extra_kwargs` laid over the settings' own."""
    registration = find_registration(settings.id)
    # The checker and the order guard cost time on every step; the limit belongs inside wrappers.
    lean = replace(
        registration,
        disable_env_checker=True,
        order_enforce=False,
        max_episode_steps=settings.max_episode_steps or registration.max_episode_steps,
    )
    kwargs = deepcopy({**settings.kwargs, **extra_kwargs})
    try:
        _creator(registration)  # imports the simulator, which may warn as soon as it builds a model
        _quieten_mujoco()
        env = gym.make(lean, **kwargs)
    except (Exception, SystemExit) as error:
        raise Refusal(_why_not_made(settings, registration, kwargs, error)) from error
    try:
        for wrapper in settings.wrappers:
            env = _wrap(env, wrapper)
    except Refusal:
        env.close()
        raise
    return env


def refuse_text_for_switches(settings: EnvSettings) -> None:
    """Text that reads like a switch's value would count as true, whatever it says."""
    for maker in makers(settings)[:1] if settings.kwargs else ():
        with suppress(TypeError, ValueError):  # it has no signature
            parameters = inspect.signature(maker).parameters
            for name, value in settings.kwargs.items():
                default = getattr(parameters.get(name), "default", None)
                if (
                    isinstance(default, bool)
                    and isinstance(value, str)
                    and _SWITCH.fullmatch(value)
                ):
                    raise Refusal(f"env.kwargs.{name}={value} is text. Write true or false.")


def is_stock_env(settings: EnvSettings) -> bool:
    """Whether Gymnasium's and rlrun's own code is all that it runs."""
    registration = find_registration(settings.id)
    entries = [registration.entry_point, *_wrapper_names(settings, registration)]
    names = [getattr(entry, "__module__", entry) for entry in entries]
    is_plain = not any(map(callable, registration.kwargs.values()))
    return is_plain and all(isinstance(name, str) and is_stock(name) for name in names)


def makers(settings: EnvSettings) -> list[Any]:
    """The classes and functions that make the env and its wrappers, as far as they can be imported.
    Making it says why any other cannot."""
    registration, found = find_registration(settings.id), []
    for entry in (registration.entry_point, *_wrapper_names(settings, registration)):
        with suppress(Exception, SystemExit):
            found.append(entry if callable(entry) else load(str(entry)))
    return found


def _wrapper_names(settings: EnvSettings, registration: Registration) -> list[Any]:
    registered = [wrapper.entry_point for wrapper in registration.additional_wrappers]
    return registered + [wrapper.get("_target_") for wrapper in settings.wrappers]


def _why_not_made(
    settings: EnvSettings,
    registration: Registration,
    kwargs: Mapping[str, Any],
    error: BaseException,
) -> str:
    missing = isinstance(error, gym.error.DependencyNotInstalled | ModuleNotFoundError)
    if missing or isinstance(error, ImportError):
        for extra, library in _EXTRAS.items():
            if missing and str(registration.entry_point).startswith(f"gymnasium.envs.{extra}"):
                return (
                    f"{registration.id} needs {library}, which is not installed. "
                    f'In the rlrun clone, run: pip install -e ".[{extra}]"'
                )
        if (newest := newest_id(registration.id)) != registration.id:
            return f"{registration.id} is out of date and cannot be loaded. Use env.id={newest}."
        return f"{registration.id} cannot be loaded: {describe(error)}"
    for key in kwargs:
        if isinstance(error, TypeError) and f"unexpected keyword argument {key!r}" in str(error):
            section = "randomize" if key in settings.randomize else "kwargs"
            valid = _argument_names(registration)
            hint = did_you_mean(key, valid) or f" It takes: {', '.join(valid) or 'none'}."
            return f"env.{section}.{key} is not an argument of {registration.id}.{hint}"
    # Gymnasium restates a TypeError with the kwargs appended.
    if isinstance(error, TypeError) and isinstance(error.__cause__, TypeError):
        error = error.__cause__
    if not kwargs:
        return f"Making {registration.id} raised {describe(error)}"
    given = ", ".join(f"{key}={value!r}" for key, value in kwargs.items())
    sections = [f"env.{name}" for name in ("kwargs", "randomize") if getattr(settings, name)]
    fix = f" Check {' and '.join(sections)}." if sections else ""
    return f"Making {registration.id} with {given} raised {describe(error)}{fix}"


def _creator(registration: Registration) -> Callable[..., Any]:
    entry = registration.entry_point
    return entry if callable(entry) else load(str(entry))


def _argument_names(registration: Registration) -> list[str]:
    return [
        name
        for name, parameter in inspect.signature(_creator(registration)).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def _wrap(env: gym.Env, wrapper: Mapping[str, Any]) -> gym.Env:
    kwargs = deepcopy(dict(wrapper))
    target = kwargs.pop("_target_", None)
    if not isinstance(target, str):
        raise Refusal(
            "Each entry of env.wrappers needs a _target_, as in "
            "{_target_: gymnasium.wrappers.FrameStackObservation, stack_size: 4}."
        )
    try:
        wrapper_class = load(target)
    except (Exception, SystemExit) as error:
        hint = did_you_mean(target.rpartition(".")[2], gym.wrappers.__all__)
        raise Refusal(
            f"env.wrappers: cannot import {target} ({describe(error).rstrip('.')})."
            + (hint if target.startswith("gym") else "")
        ) from error
    try:
        wrapped = wrapper_class(env, **kwargs)
    except (Exception, SystemExit) as error:
        raise Refusal(f"env.wrappers: {target} raised {describe(error)}") from error
    if not isinstance(wrapped, gym.Env):
        raise Refusal(f"env.wrappers: {target} must return an env, as a gymnasium.Wrapper does.")
    return wrapped


def _quieten_mujoco() -> None:
    """Without a handler, MuJoCo appends its warnings to a file in the working directory."""
    mujoco = sys.modules.get("mujoco")
    if mujoco is None:
        return
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(warnings.warn)
    # Gymnasium's own HalfCheetah model sets this off, and a user can do nothing about it.
    warnings.filterwarnings("ignore", "compiler attribute 'settotalmass' is deprecated")
