"""What trainers are given, and when: every step once, in its own episode, at the periods asked."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from algo_support import (
    CONTINUOUS,
    REPLAYING,
    advance_to,
    assert_identical,
    close,
    learner_of,
    real,
    state,
    watch,
    watch_transitions,
)
from gymnasium.spaces import Box, Discrete
from support import episodes, has, plan, quick, scalars, started, takes, trained, where_used

from rlrun.registry import TRAINERS


def alone(algo, *arguments):
    """With A3C cut down to the one process that a test can watch."""
    return [*quick(algo, *arguments), *where_used(algo, workers=1)]


@pytest.mark.parametrize("algo", TRAINERS)
def test_no_transition_links_two_episodes(algo):
    with started(plan(*alone(algo, "ThreeSteps"), "env.num_envs=3")) as routine:
        calls = watch_transitions(routine.learner.trainer)
        advance_to(routine, 60)
    seen = set()
    for batch, _ in calls:
        columns = (batch.obs[..., 0], batch.reward, batch.next_obs[..., 0], batch.terminated)
        seen |= set(zip(*(real(batch, x).tolist() for x in columns), strict=True))
    assert seen == {(0, 1, 1, False), (1, 1, 2, False), (2, 1, 3, True)}


@pytest.mark.parametrize("algo", TRAINERS)
def test_a_time_limit_leads_to_the_final_observation(algo):
    with started(plan(*alone(algo, "ThreeSteps"), "env.max_episode_steps=2")) as routine:
        calls = watch_transitions(routine.learner.trainer)
        advance_to(routine, 40)
    assert calls
    for batch, _ in calls:
        close(real(batch, batch.next_obs), real(batch, batch.obs) + 1)
        assert not batch.terminated.any()


@pytest.mark.parametrize("num_envs", [1, 2, 5])
@pytest.mark.parametrize("algo", TRAINERS)
def test_three_steps_that_pay_one_are_logged_as_three(tmp_path, algo, num_envs):
    scaled = ("env.normalize_reward=true", "env.reward_scale=0.1", "total_steps=30")
    job = plan(*quick(algo, "ThreeSteps"), f"env.num_envs={num_envs}", *scaled)
    (summary,) = trained(tmp_path, job)
    rows, curves = episodes(tmp_path / "0"), scalars(tmp_path / "0")
    assert [row["episode"] for row in rows] == list(range(1, summary.episodes + 1))
    assert {(row["return"], row["length"]) for row in rows} == {(3, 3)}
    assert len(rows) == summary.steps // (3 * num_envs) * num_envs
    for tag in ("return/train", "return/eval", "episode/length"):
        assert {value for _, value in curves[tag]} == {3}


@pytest.mark.parametrize("algo", TRAINERS)
def test_an_update_on_one_sample_is_finite(algo):
    least = 2 if algo == "crossq" else 1  # its batch is then one transition, twice
    single = where_used(algo, rollout_steps=1, batch_size=least, warmup_steps=0, standardize=True)
    normalized = ("env.normalize_obs=true", "env.normalize_reward=true", "env.num_envs=1")
    with started(plan(*alone(algo, "ValueIsObs"), *single, *normalized)) as routine:
        before = state(routine.learner)
        advance_to(routine, 6)
    after = state(routine.learner)
    assert all(tensor.isfinite().all() for tensor in after.values())
    assert not routine.metrics.not_finite(0)
    for optimizer in ("trainer.actor_optimizer.weights", "trainer.critic_optimizer.weights"):
        assert optimizer not in after or not torch.equal(after[optimizer], before[optimizer])


@pytest.mark.parametrize("algo", TRAINERS)
def test_evaluating_and_appraising_change_no_trace_and_no_statistic(algo):
    with started(plan(*alone(algo), "env.normalize_obs=true")) as routine:
        advance_to(routine, 32)
    learner, obs = routine.learner, torch.arange(5.0 * routine.learner.obs_size).view(1, 5, -1)
    before = state(learner)
    learner(obs)
    together, first = learner.trainer.appraise(obs), learner.trainer.appraise(obs[:, :1])
    assert_identical(state(learner), before)
    close(together.value[:, 0], first.value)  # nor does one sample depend on another


@pytest.mark.parametrize(("batch_size", "sizes"), [(3, [3, 3, 3, 1]), (5, [5, 5]), (64, [10])])
@pytest.mark.parametrize("algo", [algo for algo in TRAINERS if has(algo, "epochs")])
def test_each_epoch_uses_every_sample_once(algo, batch_size, sizes):
    line = ("algo.rollout_steps=5", "algo.epochs=2", f"algo.batch_size={batch_size}")
    with started(plan(*quick(algo), "env.num_envs=2", *line)) as routine:
        calls = watch(routine.learner.trainer, "update")
        routine.advance()
    used = [real(batch, batch.obs)[:, 0].tolist() for batch, _ in calls]
    assert list(map(len, used)) == sizes * 2
    first, second = np.concatenate(used).reshape(2, -1).tolist()
    assert sorted(first) == sorted(second) == sorted(routine.buffer["obs"][..., 0].flat)
    assert first != second
    assert not routine.metrics.not_finite(0)


@pytest.mark.parametrize("algo", [algo for algo in TRAINERS if has(algo, "reduction")])
def test_whole_episodes_of_different_lengths_are_padded_and_masked(algo):
    with started(plan(*quick(algo), "env.num_envs=3", "env.max_episode_steps=500")) as routine:
        calls = watch(routine.learner.trainer, "update")
        for _ in range(3):
            routine.advance()
            lengths = sorted(length for *_, length in routine.take_episodes())
            batch, _ = calls[-1]
            assert sorted(batch.valid.view(3, -1).sum(1).tolist()) == lengths
            assert real(batch, batch.terminated).sum() == 3
    assert routine.member_steps.item() == sum(batch.valid.sum() for batch, _ in calls)


@pytest.mark.parametrize("algo", [algo for algo in TRAINERS if takes(algo, Discrete)])
def test_a_discrete_space_that_starts_below_zero_gets_all_its_actions_and_no_others(algo):
    with started(plan(*alone(algo, "ShiftedDiscrete"), "env.num_envs=16")) as routine:
        actions, observations = set(), set()
        for _ in range(4):
            routine.collector.step()
            routine.take_episodes()
            actions |= set(routine.act.env_action.flatten().tolist())
            observations |= set(map(tuple, routine.act.obs[0].tolist()))
    assert actions == {-1, 0, 1}
    assert observations == {(0, 0, 1), (0, 1, 0), (1, 0, 0)}


@pytest.mark.parametrize("warmup_steps", [0, 1000])
@pytest.mark.parametrize("algo", CONTINUOUS)
def test_behaviour_respects_and_spans_each_dimensions_bounds(algo, warmup_steps):
    wide = where_used(algo, warmup_steps=warmup_steps, noise_std=1, initial_std=1)
    with started(plan(*alone(algo, "OffCentre", False), "env.num_envs=1", *wide)) as routine:
        actions = []
        for _ in range(300):
            routine.collector.noise.draw()
            routine.act()
            actions.append(routine.act.env_action.flatten().clone())
    shares = (torch.stack(actions) - torch.tensor([0, -5])) / torch.tensor([1, 15])
    assert ((shares.amin(0) >= 0) & (shares.amin(0) < 0.05)).all()
    assert ((shares.amax(0) <= 1) & (shares.amax(0) > 0.95)).all()


@pytest.mark.parametrize("algo", [algo for algo in REPLAYING if takes(algo, Box)])
def test_target_actions_respect_and_span_each_dimensions_bounds(algo):
    """Critics take actions from -1 to 1. An actor with huge weights reaches both ends."""
    wide = where_used(algo, target_noise_std=1, batch_size=64, warmup_steps=0, tau=0)
    line = (*quick(algo, "OffCentre", False), *wide, "network.hidden=[]", "optimizer.lr=0")
    with started(plan(*line, "env.num_envs=16")) as routine:
        trainer, given = routine.learner.trainer, []
        getattr(trainer, "target_actor", trainer.actor).network.weights.detach()[0, :2] = 50
        # Where one critic takes both, the next actions follow the replayed ones.
        critic = getattr(trainer, "target_critic", trainer.critic)
        critic.register_forward_pre_hook(lambda _, inputs: given.append(inputs[1][:, -64:]))
        routine.advance()
    to_env = routine.learner.actions.to_env
    close(given[0][0].amin(0), [-1, -1])
    close(given[0][0].amax(0), [1, 1])
    close(to_env(torch.tensor([[-1, -1], [1, 1]])), [0, -5, 1, 10])


def test_sacs_target_entropy_is_minus_the_number_of_action_components():
    job = plan(*quick("sac", "OffCentre", False))
    assert learner_of(job).trainer.target_entropy == -2
    grid = replace(job.spec, action_space=Box(-1, 1, (2, 3)))
    assert learner_of(replace(job, spec=grid)).trainer.target_entropy == -6


@pytest.mark.parametrize("algo", REPLAYING)
def test_coprime_periods_of_updates_keep_their_meaning(algo):
    """Rounds are 3 envs x 2 steps. The 5th to the 20th are past warm-up, with 5 updates each."""
    periods = where_used(algo, rollout_steps=2, warmup_steps=25, gradient_steps=5)
    periods += where_used(algo, target_every_updates=7, policy_delay=7, perturb_every_updates=7)
    if has(algo, "perturb_every_updates"):
        periods.append("algo.noise=parameter")
    with started(plan(*quick(algo), "env.num_envs=3", *periods)) as routine:
        trainer = routine.learner.trainer
        updates = watch(trainer, "update")
        delayed = watch(trainer, "delayed_update") if "delayed_update" in routine.updates else None
        for steps, count in ((24, 0), (30, 5), (120, 80)):
            advance_to(routine, steps)
            assert len(updates) == count
            assert delayed is None or len(delayed) == count // 7


@pytest.mark.parametrize("algo", TRAINERS)
def test_periods_that_the_env_count_does_not_divide_keep_their_meaning(tmp_path, algo):
    """Rounds are 10 steps long, and each period is noticed at the end of the one that passes it."""
    rounds = ("env.num_envs=10", *where_used(algo, rollout_steps=1, warmup_steps=0, epochs=1))
    periods = ("log.every_steps=51", "eval.every_steps=73", "total_steps=205")
    (summary,) = trained(tmp_path, plan(*alone(algo, "ValueIsObs"), *rounds, *periods))
    curves = scalars(tmp_path / "0")
    assert [step for step, _ in curves["td_delta/mean"]] == [60, 110, 160, 210]
    assert [step for step, _ in curves["return/eval"]] == [80, 150, 210]
    assert summary.steps == 210


@pytest.mark.parametrize("algo", TRAINERS)
def test_an_env_that_reuses_its_array_trains_like_one_that_does_not(algo):
    def learnt(probe):
        with started(plan(*alone(algo, probe))) as routine:
            advance_to(routine, 48)
        return state(routine.learner)

    assert_identical(learnt("ReusedArray"), learnt("DelayedBandit"))


@pytest.mark.parametrize("algo", TRAINERS)
def test_pixels_are_stored_as_bytes_and_reach_the_network_between_zero_and_one(algo):
    with started(plan(*alone(algo, "ImageObs"))) as routine:
        calls = watch_transitions(routine.learner.trainer)
        advance_to(routine, 16)
    assert routine.buffer["obs"].dtype == routine.buffer["next_obs"].dtype == np.uint8
    batch, _ = calls[0]
    assert Counter(real(batch, batch.obs)[0].tolist()) == {0: 96, 1: 96}
