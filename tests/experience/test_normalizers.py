"""Running statistics against numpy's."""

import numpy as np
import pytest
import torch
from algo_support import advance_to, close, real, watch_transitions
from support import plan, quick, started, where_used

from rlrun.experience.normalization import Moments, MomentsAccumulator
from rlrun.registry import TRAINERS


def test_moments_are_those_of_each_members_active_envs():
    rng = np.random.default_rng(0)
    stream = rng.normal([1e6, 0], [1, 1e-2], (50, 2, 3, 2))  # [step, member, env, feature]
    counted = rng.random((50, 2, 3)) < 0.7
    moments, values, active = Moments(2, 2), stream[0].copy(), counted[0].copy()
    tracker = MomentsAccumulator(moments, values, active)
    for step in range(50):
        values[...], active[...] = stream[step], counted[step]
        tracker.add()
    close(moments.scale, torch.ones(2, 2))  # until they are published
    tracker.publish()
    for member in range(2):
        seen = stream[:, member][counted[:, member]]
        close(moments.center[member], seen.mean(0))
        close(moments.scale[member], 1 / np.sqrt(seen.var(0) + 1e-8))


def test_outliers_are_clipped_and_rewards_are_not_shifted():
    moments = Moments(1, 1)
    moments.center.fill_(3)
    moments.scale.fill_(0.5)
    close(moments.standardize(torch.tensor([[[5.0], [99], [-99]]])), [1, 10, -10])
    close(moments.rescale(torch.tensor([[5.0, 99, -99]])), [2.5, 10, -10])


@pytest.mark.parametrize("algo", TRAINERS)
def test_each_real_transition_is_counted_once_and_scales_what_the_trainer_sees(algo):
    """With gamma 0.5, the discounted return of each episode runs 1, 1.5, 1.75."""
    line = ("env.normalize_obs=true", "env.normalize_reward=true", "env.reward_scale=2")
    rounds = ("env.num_envs=2", *where_used(algo, rollout_steps=3, workers=1))
    with started(plan(*quick(algo, "ThreeSteps"), "algo.gamma=0.5", *line, *rounds)) as routine:
        learner, calls = routine.learner, watch_transitions(routine.learner.trainer)
        advance_to(routine, 60)
    assert learner.return_moments.count == learner.obs_moments.count == 60
    close(learner.return_moments.mean, np.mean([1, 1.5, 1.75]))
    batch, _ = calls[-1]
    close(real(batch, batch.reward).unique(), 2 / np.std([1, 1.5, 1.75]))
    close(real(batch, batch.next_obs - batch.obs).mean(), 1 / np.std([0, 1, 2]), 0.05)
    close(learner.observe(torch.tensor([[[1.0], [2]]])), [0, 1 / np.std([0, 1, 2])])


def test_a_rollout_is_learnt_from_under_the_statistics_that_gathered_it():
    with started(plan(*quick("ppo"), "env.normalize_obs=true")) as routine:
        trainer, acted_on = routine.learner.trainer, []
        routine.advance()
        calls, act = watch_transitions(trainer), trainer.act
        trainer.act = lambda obs, noise: acted_on.append(obs.clone()) or act(obs, noise)
        routine.advance()
    close(calls[0][0].obs, torch.stack(acted_on, 2))
