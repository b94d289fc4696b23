"""A policy's returns on Gymnasium's own env, which may differ from the one it was trained on."""

from dataclasses import replace

import numpy as np
from gymnasium import Space, spaces

from rlrun.envs.contract import Breach
from rlrun.envs.interface import EnvSpec
from rlrun.envs.lookup import describe
from rlrun.envs.make import inspect_env
from rlrun.envs.spaces import is_image
from rlrun.errors import Refusal
from rlrun.policies.policy import Policy
from rlrun.settings import EnvSettings, RunSettings
from rlrun.training.evaluation import MAX_GYMNASIUM_SEEDS, evaluate

RUN_SEEDS = 2**32  # a run's seed is below this, so no run has evaluated on a larger one


class EpisodeFailed(RuntimeError):
    """The env raised, or its numbers were not finite."""


def moved(policy: Policy, env: EnvSettings) -> Policy:
    """The same policy in another env, if its spaces allow. No numba version stands in for it."""
    env = replace(env, backend="gymnasium")
    spec = inspect_env(env)
    _refuse_misfit(policy.spec, spec)
    return replace(policy, settings=replace(policy.settings, env=env), spec=spec)


def unseen_seed(settings: RunSettings) -> int:
    """For episodes that the run was never evaluated on."""
    return settings.seed + RUN_SEEDS


def play(policy: Policy, episodes: int, seed: int) -> np.ndarray:
    """The return of each of the episodes that a run with this seed evaluates on."""
    # A copy draws its kwargs only once, and episodes that share a draw are not independent.
    batch = MAX_GYMNASIUM_SEEDS if policy.settings.env.randomize else episodes
    return np.concatenate(
        [
            _play(policy, min(batch, episodes - played), seed + 2 * RUN_SEEDS * played)
            for played in range(0, episodes, batch)
        ]
    )


def _play(policy: Policy, episodes: int, seed: int) -> np.ndarray:
    settings = policy.settings
    settings = replace(settings, seed=seed, eval=replace(settings.eval, episodes=episodes))
    outcome = evaluate(policy.learner, [settings], policy.spec, {0: policy.wrapper_state})[0]
    if isinstance(outcome, Refusal):
        raise outcome
    if isinstance(outcome, Breach):
        raise EpisodeFailed(f"{policy.spec.id} {outcome}")
    if isinstance(outcome, BaseException):
        raise EpisodeFailed(f"An episode of {policy.spec.id} ended with {describe(outcome)}")
    if not np.isfinite(outcome).all():
        raise EpisodeFailed(f"A return of {policy.spec.id} is not finite. Check its rewards.")
    return outcome


def _refuse_misfit(trained: EnvSpec, spec: EnvSpec) -> None:
    if spec.action_space != trained.action_space:
        kind, old, new = "actions", trained.action_space, spec.action_space
    elif _layout(spec.observation_space) != _layout(trained.observation_space):
        kind, old, new = "observations", trained.observation_space, spec.observation_space
    else:
        return
    old_text, new_text = (" ".join(str(space).split()) for space in (old, new))
    raise Refusal(
        f"With these env.kwargs, {spec.id} has {kind} in {new_text}, but the policy was trained"
        f" for {old_text}. Leave out the kwarg that changes them."
    )


def _layout(space: Space) -> object:
    """What each of the network's inputs means. A Box's bounds have no part in that."""
    if isinstance(space, spaces.Dict):
        return [(key, _layout(part)) for key, part in space.items()]
    if isinstance(space, spaces.Tuple):
        return [_layout(part) for part in space]
    return (space.shape, is_image(space)) if isinstance(space, spaces.Box) else space
