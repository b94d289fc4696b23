"""Made-up experience, on which entries are tried out before any env is stepped."""

import numpy as np
import torch

from rlrun.experience.streams import FILL
from rlrun.training.entries import MinibatchUpdate, ReplayUpdate
from rlrun.training.replay import ReplayRoutine
from rlrun.training.routines import Routine

REPLAY_STEPS = 64  # that are filled, so that the rest of a large buffer takes no memory


def fill(routine: Routine, member: int, seed: int) -> None:
    """Put into one member's rows all that the loop would, as from the middle of a run."""
    rng, learner, buffer = np.random.default_rng(seed), routine.learner, routine.buffer
    steps = buffer.capacity
    if isinstance(routine, ReplayRoutine):
        steps = min(steps, REPLAY_STEPS)
        routine.sample.make_up(rng, member, filled_rows=steps)
    for field in buffer.fields:
        field.make_up(rng, buffer[field.name][member, :, :steps])
        if field.is_input:
            field.make_up(rng, routine.act.inputs[field.name].numpy()[member])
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
            entry.rows.numpy()[member] = rng.integers(learner.num_envs * steps, size=len(valid))
        if isinstance(entry, ReplayUpdate):
            entry.noise[member].normal_(generator=generator)


def perturb(routine: Routine) -> None:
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
