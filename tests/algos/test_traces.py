"""stream_ac's eligibility traces, against hand arithmetic and against the forward view."""

from math import log

import pytest
import torch
from algo_support import (
    advance_to,
    close,
    linear_trainer,
    pieces,
    rollout,
    seeded,
    set_layer,
    watch,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from support import plan, quick, started

# With V(s) = 2s and gamma 0.5, the TD errors are 2 and -1. The policy takes action 1 with p = 3/4.
FIRST, SECOND = (1, 0, 2, 2, None), (2, 1, 0, 3, None)


def by_hand(*overrides, envs=1):
    """Traces fade by 0.5 * 0.5 a step."""
    plain = ("algo.trace_lambda=0.5", "algo.entropy_weight=0", f"env.num_envs={envs}")
    trainer = linear_trainer("stream_ac", *plain, *overrides)
    set_layer(trainer.actor, "logits", [0, 0], [0, log(3)])
    set_layer(trainer.critic, "value", [2], [0])
    return trainer


def step(trainer, *steps, made):
    """One step of each env, which has `made` so many in its episode before."""
    batch = rollout(*([each] for each in steps))
    trainer.clock.episode_steps[0] = torch.tensor(made)
    trainer.act(batch.obs, torch.ones(1, len(steps), *trainer.noise_shape))
    return trainer.update(batch)


def test_a_trace_is_a_fading_sum_of_gradients():
    trainer = by_hand("optimizer.lr=0")
    step(trainer, FIRST, made=0)
    metrics = step(trainer, SECOND, made=1)
    close(trainer.critic_trace.z, [0.25 * 1 + 2, 0.25 * 1 + 1])  # of (s, 1)
    # The second logit's gradient is (a - 3/4) * (s, 1), and the first one's the opposite.
    weight, bias = 0.25 * -0.75 + 0.25 * 2, 0.25 * -0.75 + 0.25
    close(trainer.actor_trace.z, [-weight, weight, -bias, bias])
    close(metrics["td_delta"], -1)
    close(metrics["grad_norm/critic"], (2.25**2 + 1.25**2) ** 0.5)


def test_weights_move_by_the_rate_times_the_td_error_times_the_trace():
    trainer = by_hand("optimizer.lr=0", "optimizer.critic_lr=0.1")
    step(trainer, FIRST, made=0)
    close(trainer.critic.network.weights, [2 + 0.1 * 2, 0.1 * 2])
    delta = 0.5 * (2.2 * 3 + 0.2) - (2.2 * 2 + 0.2)
    close(step(trainer, SECOND, made=1)["td_delta"], delta)
    close(trainer.critic.network.weights, [2.2 + 0.1 * delta * 2.25, 0.2 + 0.1 * delta * 1.25])


def test_each_env_has_its_own_traces_and_a_new_episode_clears_them():
    trainer = by_hand("optimizer.lr=0", envs=2)
    step(trainer, FIRST, SECOND, made=[0, 0])
    metrics = step(trainer, SECOND, FIRST, made=[1, 0])
    close(trainer.critic_trace.z, [[2.25, 1.25], [1, 1]])
    close(metrics["grad_norm/critic"], ((-2.25 + 2) ** 2 + (-1.25 + 2) ** 2) ** 0.5 / 2)


@pytest.mark.parametrize("delta", [2, -3])
def test_the_entropy_bonus_raises_the_entropy_whatever_the_td_errors_sign(delta):
    def second_bias(weight):
        trainer = by_hand(f"algo.entropy_weight={weight}")
        step(trainer, (0, 1, delta, 0, "terminated"), made=0)
        return pieces(trainer.actor.network, "logits")[1][1]

    slope = -0.75 * 0.25 * log(3)  # of the entropy in that logit: -p (1 - p) log(p / (1 - p))
    close(second_bias(0.5) - second_bias(0), 0.1 * 0.5 * abs(delta) * slope)


def lambda_return(rewards, next_values, gamma, fade):
    """The n-step returns' mean, weighted by fade^(n - 1). The longest gets what weight is left."""
    total = earned = 0
    for n, (reward, value) in enumerate(zip(rewards, next_values, strict=True), 1):
        earned = earned + gamma ** (n - 1) * reward
        weight = fade ** (n - 1) * (1 if n == len(rewards) else 1 - fade)
        total = total + weight * (earned + gamma**n * value)
    return total


@settings(seeded, max_examples=12)
@given(
    gamma=st.sampled_from([0.5, 0.9, 1]),
    fade=st.sampled_from([0, 0.3, 0.8, 1]),
    env=st.sampled_from(["cartpole", "pendulum"]),
    network=st.sampled_from(["mlp", "shared"]),
    seed=st.integers(0, 1000),
)
def test_with_still_weights_the_steps_add_up_to_the_forward_view(gamma, fade, env, network, seed):
    """The sum of delta z equals that of (lambda-return - V) times each step's own gradient, across
    time limits and, on CartPole, terminations."""
    line = (f"algo.gamma={gamma}", f"algo.trace_lambda={fade}", "algo.entropy_weight=0")
    line += (f"env={env}", "env.max_episode_steps=16", f"network={network}", f"seed={seed}")
    with started(plan(*quick("stream_ac"), *line, "optimizer.lr=0")) as routine:
        trainer, backward = routine.learner.trainer, []
        trainer.apply_gradients = lambda **grads: backward.append(grads) or {}
        calls = watch(trainer, "update")
        routine.run["update"] = lambda: trainer.update(routine.updates["update"].rollout())
        advance_to(routine, 72)

    def stacked(name):
        return torch.cat([getattr(batch, name) for batch, _ in calls]).transpose(0, 1)

    objective = {"actor": 0, "critic": 0}
    names = ("obs", "action", "reward", "next_obs", "terminated", "truncated")
    for obs, action, reward, next_obs, terminated, truncated in zip(
        *map(stacked, names), strict=True
    ):
        value, log_prob = trainer.critic(obs[None])[0], trainer.actor(obs[None]).log_prob(action)[0]
        next_value = trainer.critic(next_obs[None])[0] * ~terminated
        ends = [*((terminated | truncated).nonzero().flatten() + 1).tolist(), len(reward)]
        assert len(ends) > 2
        for t in range(len(reward)):
            rest = slice(t, next(end for end in ends if end > t))
            error = (lambda_return(reward[rest], next_value[rest], gamma, fade) - value[t]).detach()
            objective["actor"] += error * log_prob[t] / 2  # the mean of the two envs
            objective["critic"] += error * value[t] / 2
    for role, total in objective.items():
        (forward,) = torch.autograd.grad(total, getattr(trainer, role).network.weights)
        close(-sum(grads[role] for grads in backward) / forward.norm(), forward / forward.norm())


@pytest.mark.parametrize("line", ["env=cartpole", "env=pendulum network=shared"])
def test_without_traces_it_is_the_one_step_actor_critic(line):
    def weights(algo, *own):
        same = ("algo.entropy_weight=0", "algo.value_weight=0.3", "optimizer.lr=0.01")
        same += ("algo.variance=state",) * ("pendulum" in line)
        with started(plan(*quick(algo), *line.split(), *same, *own)) as routine:
            advance_to(routine, 60)
        return torch.cat([*routine.learner.state_groups()["weights"].values()], 1)

    close(weights("stream_ac", "algo.trace_lambda=0"), weights("actor_critic"), 1e-4)


def test_under_the_preset_no_weight_moves_by_more_than_its_rate():
    line = ("algo=stream_ac", "env=pendulum", "env.reward_scale=1e4", "engine=eager", "device=cpu")
    with started(plan(*line)) as routine:
        optimizers, largest = routine.learner.trainer.optimizers(), []
        for _ in range(30):
            before = [optimizer.weights.detach().clone() for optimizer in optimizers]
            routine.advance()
            for optimizer, old in zip(optimizers, before, strict=True):
                largest.append((optimizer.weights - old).abs().max() / optimizer.lr())
    close(max(largest), 1, 1e-3)
