"""One episode of a trained policy, with what its trainer makes of every step."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlrun.algos.trainer import Appraisal
from rlrun.errors import Refusal
from rlrun.explain import actions
from rlrun.explain.frame_sampler import MODES, FrameSampler
from rlrun.explain.steps import EnvStep, appraise, callback_wrapper, rounded, td_terms
from rlrun.models.actions import Choices
from rlrun.policies.frames import frames_per_second, render_modes, watch
from rlrun.policies.policy import Policy

MAX_STEPS = 10_000
MAX_BARS = 60_000  # steps times the options or controls shown at each, which bounds the page's size


def record(policy: Policy, seed: int, max_frames: int | None) -> dict[str, Any]:
    """The first of the episodes that `rlrun eval` plays for this seed."""
    modes = render_modes(policy)
    mode = next((mode for mode in MODES if mode in modes), None)
    if mode is None:
        raise Refusal(
            f"{policy.spec.id} cannot be shown: it has neither of the render modes"
            f" {' and '.join(MODES)}. Add one to its metadata and render(), or use rlrun report."
        )
    space = policy.learner.actions
    counts = space.counts if isinstance(space, Choices) else [1] * space.size
    bars = sum(min(count, actions.MAX_OPTIONS) for count in counts[: actions.MAX_COMPONENTS])
    limit = min(MAX_STEPS, MAX_BARS // bars)
    recorder = _Recorder(policy, FrameSampler(mode, max_frames))
    cut = {"_target_": "gymnasium.wrappers.TimeLimit", "max_episode_steps": limit}
    watch(policy, seed, mode, cut, callback_wrapper(recorder.on_reset, recorder.on_step))
    own_limit = policy.spec.max_episode_steps or policy.settings.eval.max_episode_steps
    steps = recorder.steps
    was_cut = len(steps) == limit < own_limit and not steps[-1].terminated
    return recorder.trace() | {"ending": "cut" if was_cut else steps[-1].ending}


class _Recorder:
    def __init__(self, policy: Policy, sampler: FrameSampler) -> None:
        self.policy, self.sampler = policy, sampler
        self.steps: list[EnvStep] = []
        self.weighed: list[list[dict[str, Any]]] = []
        self.values: list[tuple[float, float]] = []  # value and bootstrap of each observation
        self.seen: Appraisal | None = None

    def on_reset(self, env: gym.Env, obs: Any, seed: int | None) -> None:
        if not self.steps:  # the env is reset again once the episode is over
            self.fps = frames_per_second(env)
            self.look(obs)
            self.sampler.offer(env, 0)

    def on_step(self, env: gym.Env, step: EnvStep) -> None:
        self.weighed.append(actions.weigh(self.policy.learner.actions, step.action, self.seen))
        self.steps.append(step._replace(next_obs=None))
        self.look(step.next_obs)
        self.sampler.offer(env, len(self.steps), last=step.ending is not None)

    def look(self, obs: Any) -> None:
        self.seen = appraise(self.policy.learner, self.policy.flatten(obs).view(1, -1))
        if self.seen:
            self.values.append((self.seen.value.item(), self.seen.bootstrap.item()))

    def trace(self) -> dict[str, Any]:
        rewards = [step.raw_reward for step in self.steps]
        columns = {"reward": rounded(rewards), "total": rounded(np.cumsum(rewards), 8)}
        if self.values:
            value, bootstrap = torch.tensor(self.values).T
            columns |= td_terms(self.policy.learner, self.steps, value[:-1], bootstrap[1:])
        return {
            "steps": columns | {"actions": self.weighed},
            "components": actions.describe(self.policy),
            "hidden_components": max(0, self.policy.learner.actions.size - actions.MAX_COMPONENTS),
            "frames": self.sampler.frames,
            "stride": self.sampler.stride,
            "mode": self.sampler.mode,
            "fps": float(self.fps),
        }
