"""A trainer between the env's raw numbers and its own."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.envs.interface import EnvSpec
from rlrun.models.members import per_member, setting
from rlrun.models.network import Weights
from rlrun.models.optimizers import Optimizer
from rlrun.models.parts import Parts
from rlrun.models.state import named_state
from rlrun.registry import trainer_class
from rlrun.settings import RunSettings
from rlrun.training.normalization import Moments, PixelScale, has_measurements


class Learner(nn.Module):
    """All that the members have learnt: trainer, optimizers and normalisation statistics."""

    def __init__(self, members: Sequence[RunSettings], spec: EnvSpec) -> None:
        super().__init__()
        algo, env = members[0].algo, members[0].env
        parts = Parts(members, spec)
        trainer = trainer_class(algo.name, algo.target)
        scalars = {key: per_member(m.algo.scalars[key] for m in members) for key in algo.scalars}
        self.trainer = trainer(trainer.Settings(**algo.fixed, **scalars), parts)
        self.actions, self.clock = parts.actions, parts.clock
        self.generators = parts.generators
        self.members, self.num_envs = len(members), env.num_envs
        self.obs_size, self.obs_dtype = spec.obs_size, spec.obs_dtype
        self.reward_scale = setting(per_member(member.env.reward_scale for member in members))
        self.pixel_scale = PixelScale(self.members) if spec.is_image else None
        normalize_obs = env.normalize_obs and has_measurements(spec)
        self.obs_moments = Moments(self.members, spec.obs_size) if normalize_obs else None
        self.return_moments = Moments(self.members, 1) if env.normalize_reward else None

    def state_groups(self) -> dict[str, dict[str, Tensor]]:
        """Every buffer that changes, by its group and its name in a checkpoint."""
        groups: dict[str, dict[str, Tensor]] = {
            "weights": {},
            "optimizers": {},
            "normalization": self._normalization_state(),
            "clock": dict(named_state(self.clock)),
            "trainer": {},
        }
        # An optimizer also holds what it trains, so the second kind takes precedence.
        group_of = {
            id(buffer): group
            for group, kind in (("optimizers", Optimizer), ("weights", Weights))
            for module in self.trainer.modules()
            if isinstance(module, kind)
            for buffer in module.buffers()
        }
        clock = set(map(id, self.clock.buffers()))
        for name, buffer in named_state(self.trainer):
            if id(buffer) not in clock:
                groups[group_of.get(id(buffer), "trainer")][name] = buffer
        return groups

    def _normalization_state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        if self.pixel_scale is not None:
            state["pixels.divisor"] = self.pixel_scale.divisor
        for name, moments in (("obs", self.obs_moments), ("return", self.return_moments)):
            if moments is not None:
                state[f"{name}.count"], state[f"{name}.mean"] = moments.count, moments.mean
                state[f"{name}.center"], state[f"{name}.scale"] = moments.center, moments.scale
                state[f"{name}.square_sum"] = moments.square_sum
        return state

    def state(self, member: int) -> dict[str, np.ndarray]:
        """Writable views of one member's rows of every buffer that changes."""
        return {
            f"learner.{group}.{name}": buffer.detach().numpy()[member, ...]
            for group, buffers in self.state_groups().items()
            for name, buffer in buffers.items()
        }

    def received(self) -> list[Tensor]:
        """The buffers that the loop keeps up to date, and the entries only read."""
        moments = filter(None, (self.obs_moments, self.return_moments))
        clock = self.clock.state_dict(keep_vars=True).values()
        scales = [buffer for each in moments for buffer in (each.center, each.scale)]
        return [*clock, *scales, *(self.pixel_scale.buffers() if self.pixel_scale else ())]

    def learnt(self) -> list[Tensor]:
        """The buffers that the entries change."""
        clock = {id(buffer) for buffer in self.clock.buffers()}
        return [buffer for buffer in self.trainer.buffers() if id(buffer) not in clock]

    def observe(self, obs: Tensor) -> Tensor:
        """From flat raw observations, [member, sample, size], to what the networks take."""
        if self.pixel_scale is not None:
            return self.pixel_scale(obs)
        return obs if self.obs_moments is None else self.obs_moments.standardize(obs)

    def scale_reward(self, reward: Tensor) -> Tensor:
        """From raw rewards, [member, sample], to what the trainer learns from."""
        if self.return_moments is not None:
            reward = self.return_moments.rescale(reward)
        return reward * self.reward_scale

    @torch.no_grad()
    def forward(self, obs: Tensor) -> Tensor:
        """The deterministic policy, from flat raw observations to actions in the env's units."""
        return self.actions.to_env(self.trainer.best_action(self.observe(obs)))
