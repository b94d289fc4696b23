"""Made-up experience, on which entries are tried out before any env is stepped."""

import numpy as np
import torch
from gymnasium import spaces

from rlrun.envs.interface import EnvSpec
from rlrun.models.actions import Choices
from rlrun.training.entries import MinibatchUpdate, ReplayUpdate
from rlrun.training.replay import ReplayRoutine
from rlrun.training.routines import Routine
from rlrun.training.streams import FILL

REPLAY_SLOTS = 64  # that are filled, so that the rest of a large buffer takes no memory
OBSERVATIONS = 61  # distinct ones
REACH = 4.0  # of an observation's values, where its space allows more


def fill(routine: Routine, spec: EnvSpec, member: int, seed: int) -> None:
    """Put into one member's rows all that the loop would, as from the middle of a run."""
    rng, learner, storage = np.random.default_rng(seed), routine.learner, routine.storage
    observations = _observations(spec, rng)
    slots = REPLAY_SLOTS if isinstance(routine, ReplayRoutine) else None
    obs, action, reward, next_obs, terminated, truncated = (a[member, :, :slots] for a in storage)
    for array in (obs, next_obs, routine.act.obs.numpy()[member]):
        array[...] = observations[rng.integers(OBSERVATIONS, size=array.shape[:-1])]
    if isinstance(learner.actions, Choices):
        action[...] = rng.integers(learner.actions.counts, size=action.shape)
    else:
        action[...] = rng.uniform(-0.9, 0.9, action.shape)
    reward[...] = rng.normal(size=reward.shape)
    ending = rng.random(reward.shape)
    terminated[...], truncated[...] = ending < 0.1, ending > 0.9
    generator = torch.Generator().manual_seed(seed)
    FILL[learner.trainer.noise_kind](routine.act.noise[member], generator=generator)

    clock, total = learner.clock, int(learner.clock.total_steps[member])
    clock.steps[member] = clock.steps_before_rollout[member] = int(total * rng.uniform(0.5, 0.8))
    clock.episode_steps.numpy()[member] = rng.integers(3, size=learner.num_envs)
    for moments in filter(None, (learner.obs_moments, learner.return_moments)):
        moments.center[member].uniform_(-0.5, 0.5, generator=generator)
        moments.scale[member].uniform_(0.5, 1.5, generator=generator)

    for entry in routine.updates.values():
        valid = entry.valid.numpy()[member]
        valid[1:] = rng.random(len(valid) - 1) < (0.8 if entry.padded else 1)
        if isinstance(entry, MinibatchUpdate):
            entry.rows.numpy()[member] = rng.integers(reward.size, size=len(valid))
        if isinstance(entry, ReplayUpdate):
            entry.noise[member].normal_(generator=generator)
    if isinstance(routine, ReplayRoutine):
        sample, (size, n) = routine.sample, routine.sample.rewards.shape[1:]
        for rows in (sample.rows, sample.last_rows):
            rows.numpy()[member] = rng.integers(reward.shape[1], size=size)
        for flags in (sample.terminated, sample.last_terminated):
            flags.numpy()[member] = rng.random(size) < 0.1
        sample.span.numpy()[member] = span = rng.integers(1, n + 1, size)
        sample.rewards.numpy()[member] = rng.normal(size=(size, n)) * (np.arange(n) < span[:, None])


def _observations(spec: EnvSpec, rng: np.random.Generator) -> np.ndarray:
    """Flat ones, within the space's bounds."""
    shape = (OBSERVATIONS, spec.obs_size)
    if spec.is_image:
        return rng.integers(256, size=shape, dtype=np.uint8)
    box = spaces.flatten_space(spec.observation_space)
    assert isinstance(box, spaces.Box)
    low = np.clip(-REACH / 2, box.low, box.high)
    values = rng.uniform(low, np.minimum(low + REACH, box.high), shape)
    return values if np.issubdtype(box.dtype, np.floating) else values.round()


def unsettle(routine: Routine) -> None:
    """Move the weights and settings off the values at which a wrong term would vanish, such as a
    table of zeros, a target network equal to its leader, or an entropy weight of 0."""
    trainer, generator = routine.learner.trainer, torch.Generator().manual_seed(0)
    for optimizer in trainer.optimizers():
        weights = optimizer.trained.weights.detach()
        spread = 0.3 * float(weights.square().mean().sqrt()) or 0.1
        weights.add_(spread * torch.randn(weights.shape, generator=generator))
        optimizer.weights.detach().copy_(weights)
        optimizer.initial_lr.fill_(1e-3)
    for value in vars(trainer.settings).values():
        if isinstance(value, torch.Tensor):
            value.masked_fill_(value == 0, 0.1)
