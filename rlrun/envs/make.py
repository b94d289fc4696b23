"""The way into the package: describe an env, then make copies on the right backend."""

from collections.abc import Sequence
from contextlib import closing

import gymnasium as gym

from rlrun.envs.async_envs import AsyncEnvs
from rlrun.envs.gym_envs import GymEnvs
from rlrun.envs.interface import Envs, EnvSpec, Position
from rlrun.envs.lookup import find_registration
from rlrun.envs.numba_envs import NumbaEnvs, find_dynamics
from rlrun.envs.single import build_env, is_stock_env, make_env
from rlrun.envs.spaces import check_spaces, is_image, obs_shape
from rlrun.envs.wrappers import is_wrapped, wrapper_chain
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
    wrapper_states: Sequence[Position] = (),
) -> Envs:
    """A grid with one copy for each of `seeds` [member][env]. Reset it before the first step.

    With `wrapper_states`, by member, its wrappers prepare observations as those of training did.
    """
    if dynamics := find_dynamics(settings):
        return NumbaEnvs(dynamics, spec, seeds)
    if settings.backend == "async" and not wrapper_states:
        return AsyncEnvs(settings, spec, seeds)
    return GymEnvs(settings, spec, seeds, wrapper_states)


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
            is_numba=find_dynamics(settings) is not None,
            is_wrapped=is_wrapped(env),
            is_stock=is_stock_env(settings),
        )


def _time_limit(env: gym.Env) -> int | None:
    """The tightest of the time limits among the wrappers."""
    limits = (link for link in wrapper_chain(env) if isinstance(link, gym.wrappers.TimeLimit))
    return min((limit._max_episode_steps for limit in limits), default=None)
