"""Warm-up, epsilon, held noise and the three noises of deterministic actors."""

import numpy as np
import pytest
import torch
from algo_support import (
    REPLAYING,
    advance_to,
    close,
    column,
    linear_trainer,
    replayed,
    set_layer,
    watch,
)
from gymnasium.spaces import Box
from support import plan, quick, started, takes, where_used

ONE_ENV = ("env.num_envs=1", "algo.warmup_steps=0")


def playing_half(algo, *overrides):
    trainer = linear_trainer(algo, *ONE_ENV, *overrides)
    set_layer(trainer.actor, "action", [0], [np.arctanh(0.5)])
    return trainer


@pytest.mark.parametrize("algo", [algo for algo in REPLAYING if takes(algo, Box)])
def test_warm_up_is_uniform_and_ends_at_its_step(algo):
    unheld = where_used(algo, noise_hold_steps=[1])
    trainer = linear_trainer(algo, "algo.warmup_steps=7", "env.num_envs=5", *unheld)
    shares, obs = column(0.01, 0.25, 0.5, 0.6, 0.99), column(0, 0, 0, 0, 0)
    noise = torch.distributions.Normal(0, 1).icdf(shares).view(1, 5, *trainer.noise_shape)
    trainer.clock.steps.fill_(6)
    close(trainer.act(obs, noise), 2 * shares - 1)
    trainer.clock.steps.fill_(7)
    close(trainer.act(obs, 0 * noise), trainer.best_action(obs))


@pytest.mark.parametrize("algo", ["ddpg", "td3"])
def test_gaussian_noise_has_no_memory_and_is_clipped(algo):
    trainer = playing_half(algo, "algo.noise=gaussian", "algo.noise_std=0.2")
    trainer.clock.episode_steps.fill_(1)
    actions = [trainer.act(column(0), column(noise)).item() for noise in (1, 0, -2, 9, -9)]
    close(actions, [0.7, 0.5, 0.1, 1, -1])


@pytest.mark.parametrize("algo", ["ddpg", "td3"])
def test_ou_noise_fades_and_starts_each_episode_at_zero(algo):
    trainer = playing_half(algo, "algo.noise=ou", "algo.noise_std=0.2", "algo.ou_theta=0.25")
    actions = []
    for episode_steps, noise in ((0, 1), (1, 0), (2, -1), (0, 0)):
        trainer.clock.episode_steps.fill_(episode_steps)
        actions.append(trainer.act(column(0), column(noise)).item() - 0.5)
    close(actions, [0.2, 0.15, 0.1125 - 0.2, 0])


def test_ou_noise_in_a_run_builds_up_over_each_envs_episode():
    line = ("algo.noise=ou", "algo.noise_std=0.1", "algo.ou_theta=0.2", "algo.warmup_steps=0")
    with started(
        plan(*quick("ddpg"), *line, "env.num_envs=2000", "env.max_episode_steps=3")
    ) as run:
        variances = []
        for _ in range(4):
            run.collector.step()
            variances.append(run.learner.trainer.action_noise.last.var().item() / 0.1**2)
    close(variances, [1, 1 + 0.8**2, 1 + 0.8**2 + 0.8**4, 1], 0.08)


def test_each_part_of_held_noise_lasts_its_steps_and_is_new_in_each_episode():
    trainer = linear_trainer("crossq", *ONE_ENV, "algo.noise_hold_steps=[1,2,4,4]")
    sums = []
    for noise, episode_steps in enumerate([0, 1, 2, 3, 4, 5, 0], 1):
        trainer.clock.episode_steps.fill_(episode_steps)
        sums.append(2 * trainer.held_noise(torch.full((1, 1, 4, 1), float(noise))).item())
    close(sums, [4 * 1, 2 + 3 * 1, 3 + 3 + 2 * 1, 4 + 3 + 2 * 1, 4 * 5, 6 + 3 * 5, 4 * 7])


def test_no_holds_give_fresh_noise():
    trainer = linear_trainer("crossq", *ONE_ENV, "algo.noise_hold_steps=[]")
    close(trainer.held_noise(torch.full((1, 1, *trainer.noise_shape), 3.0)), 3)


def test_held_noise_in_a_run_is_standard_and_correlated_by_the_share_of_parts_kept():
    line = ("algo.noise_hold_steps=[1,2,4,8]", "env.num_envs=2000", "env.max_episode_steps=5")
    with started(plan(*quick("crossq", "Forever"), *line)) as run:
        noises = []
        for _ in range(6):
            run.collector.step()
            noises.append(run.learner.trainer.held_noise.held.sum(2).flatten() / 2)
    close(torch.stack(noises).cov()[0], [1, 3 / 4, 2 / 4, 2 / 4, 1 / 4, 0], 0.08)


@pytest.mark.parametrize(("noise", "factor"), [(1, 1.01), (5, 1 / 1.01)])
def test_parameter_noise_perturbs_a_copy_and_adapts_to_the_shift_in_actions(noise, factor):
    trainer = playing_half("ddpg", "algo.noise=parameter", "algo.noise_std=0.2")
    trainer.weight_std.fill_(0.1)
    batch = replayed((1, 0, 0, 0, None), (2, 0, 0, 0, None))
    metrics = trainer.delayed_update(batch, torch.tensor([[noise, 0.0]]))
    perturbed = np.tanh(0.1 * noise * np.array([1, 2]) + np.arctanh(0.5))
    close(metrics["exploration/action_shift"], np.sqrt(np.mean((perturbed - 0.5) ** 2)))
    close(trainer.weight_std, 0.1 * factor)
    close(trainer.act(column(1, 2), column(3, -3)), perturbed)
    close(trainer.best_action(column(1, 2)), [0.5, 0.5])


@pytest.mark.parametrize("start", [0.02, 0.2])
def test_parameter_noise_settles_where_it_moves_actions_by_noise_std(start):
    line = ("algo.noise=parameter", "algo.perturb_every_updates=1", "algo.noise_std=0.1")
    with started(plan(*quick("ddpg"), *line, "optimizer.lr=0")) as routine:
        trainer = routine.learner.trainer
        advance_to(routine, 16)
        trainer.weight_std.fill_(start)
        calls = watch(trainer, "delayed_update")
        for _ in range(600):
            routine.call("delayed_update")
    shifts = [metrics["exploration/action_shift"].item() for _, metrics in calls]
    assert np.median(shifts[300:]) == pytest.approx(0.1, rel=0.15)


def test_epsilon_falls_linearly_and_then_stays():
    line = ("total_steps=100", "algo.exploration_fraction=0.4", "algo.final_epsilon=0.2")
    trainer = linear_trainer("dqn", *line)
    for steps, epsilon in ((0, 1), (10, 0.8), (40, 0.2), (100, 0.2)):
        trainer.clock.steps_before_rollout.fill_(steps)
        close(trainer.epsilon(), epsilon)


def test_dqn_acts_at_random_with_chance_epsilon_and_throughout_warm_up():
    trainer = linear_trainer("dqn", "algo.final_epsilon=0.2", "algo.warmup_steps=7")
    set_layer(trainer.critic, "q", [0, 0], [0, 1])
    trainer.clock.steps_before_rollout.copy_(trainer.clock.total_steps)
    noise = torch.tensor([[[0.19, 0.49], [0.19, 1 - 2**-24], [0.21, 0.0]]])
    close(trainer.act(column(0, 0, 0), noise), [0, 1, 0])
    trainer.clock.steps.fill_(7)
    close(trainer.act(column(0, 0, 0), noise), [0, 1, 1])
