"""The way into the package: describe an env's task, then make copies on the right backend."""

from collections.abc import Sequence
from contextlib import closing

import gymnasium as gym

from rlrun.envs.async_envs import AsyncEnvs
from rlrun.envs.gym_envs import GymEnvs
from rlrun.envs.interface import Envs, EnvSpec, Position
from rlrun.envs.kernel_envs import KernelEnvs, find_kernel
from rlrun.envs.layers import is_wrapped, layers
from rlrun.envs.lookup import find_registration
from rlrun.envs.single import build_env, is_stock_env, make_env
from rlrun.envs.spaces import check_spaces, is_image, obs_shape
from rlrun.errors import Refusal
from rlrun.settings import EnvSettings

__all__ = ["inspect_env", "make_env", "make_envs"]


def inspect_env(settings: EnvSettings) -> EnvSpec:
    """Describe the env that the settings define, or raise a `Refusal` that says why not."""
    for key, (low, high) in settings.randomize.items():
        if low > high:
            raise Refusal(f"env.randomize.{key}=[{low}, {high}] must be [low, high]. Swap the two.")
    middle = {key: (low + high) / 2 for key, (low, high) in settings.randomize.items()}
    spec = _read_spec(settings, middle)
    for key, ends in settings.randomize.items():
        for end in ends:
            other = _read_spec(settings, middle | {key: float(end)})
            if (other.action_space, other.obs_shape) != (spec.action_space, spec.obs_shape):
                raise Refusal(
                    f"env.randomize.{key} changes the action space or the observation's shape, "
                    f"which all copies must share. Fix it with env.kwargs.{key} instead."
                )
    return spec


def make_envs(
    settings: EnvSettings,
    spec: EnvSpec,
    seeds: Sequence[Sequence[int]],
    preparations: Sequence[Position] = (),
) -> Envs:
    """A grid with one copy for each of `seeds` [member][env]. Reset it before the first step.

    With `preparations`, by member, its wrappers prepare observations as those of training did.
    """
    if kernel := find_kernel(settings):
        return KernelEnvs(kernel, spec, seeds)
    if settings.backend == "async" and not preparations:
        return AsyncEnvs(settings, spec, seeds)
    return GymEnvs(settings, spec, seeds, preparations)


def _read_spec(settings: EnvSettings, randomized: dict[str, float]) -> EnvSpec:
    with closing(build_env(settings, randomized)) as env:
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), gym.Space):
                raise Refusal(f"{settings.id} must set self.{name} to a Gymnasium space.")
        check_spaces(settings.id, env.observation_space, env.action_space)
        return EnvSpec(
            id=settings.id,
            observation_space=env.observation_space,
            action_space=env.action_space,
            obs_shape=obs_shape(env.observation_space),
            is_image=is_image(env.observation_space),
            max_episode_steps=_time_limit(env),
            reward_threshold=find_registration(settings.id).reward_threshold,
            has_kernel=find_kernel(settings) is not None,
            is_wrapped=is_wrapped(env),
            is_stock=is_stock_env(settings),
        )


def _time_limit(env: gym.Env) -> int | None:
    """The tightest of the time limits among the wrappers."""
    limits = (layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit))
    return min((limit._max_episode_steps for limit in limits), default=None)
