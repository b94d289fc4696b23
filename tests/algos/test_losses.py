"""Each algorithm's loss and step on linear networks, worked out by hand. Gamma is 0.5."""

import math
from math import atanh, log, tanh

import pytest
import torch
from algo_support import (
    assert_identical,
    close,
    column,
    linear_trainer,
    pieces,
    replayed,
    rollout,
    row,
    set_layer,
)
from support import has, where_used

from rlrun.algos.batch import Replayed
from rlrun.algos.ppo import Samples

# With V(s) = 2s, the targets are 4, 3 and 5, and the TD errors 2, -1 and 3.
STEPS = [(1, 0, 2, 2, None), (2, 1, 0, 3, "truncated"), (1, 1, 5, 2, "terminated")]
EPISODES = ([*STEPS[:2], None], [STEPS[2], None, None])
DELTAS = [2, -1, 3]
# The policy takes action 0 one time in four.
SURPRISES = [log(4), log(4 / 3), log(4 / 3)]
ENTROPY = log(4) / 4 + 3 * log(4 / 3) / 4


def policy_gradient(algo, *overrides):
    weights = ("algo.value_weight=0.5", "algo.entropy_weight=0")
    plain = where_used(algo, standardize=False, gae_lambda=0.5, reduction="mean", bootstrap=True)
    trainer = linear_trainer(algo, *weights, *plain, *overrides)
    set_layer(trainer.actor, "logits", [0, 0], [0, log(3)])
    set_layer(trainer.critic, "value", [2], [0])
    return trainer


def weighted(advantages):
    """The mean of -log pi(a|s) A over the three steps."""
    return sum(x * a for x, a in zip(SURPRISES, advantages, strict=True)) / 3


def standardized(*values):
    return ((row(*values) - row(*values).mean()) / row(*values).std())[0].tolist()


def numbers_of(role, layer, twin=0):
    return torch.cat(pieces(role.network, layer, twin=twin))


def test_actor_critic():
    trainer = policy_gradient("actor_critic")
    metrics = trainer.update(rollout(*([step] for step in STEPS)))
    close(metrics["td_delta"], DELTAS)
    close(metrics["loss/actor"], weighted(DELTAS))
    close(metrics["loss/critic"], 0.5 * (4 + 1 + 9) / 3)
    # The critic moves by the mean of delta * (s, 1): the target is held fixed.
    close(numbers_of(trainer.critic, "value"), [2 + 0.1 * (2 - 2 + 3) / 3, 0.1 * 4 / 3])
    close(metrics["grad_norm/critic"], 5 / 3)
    # The second logit moves by the mean of delta * (a - 3/4) * (s, 1), and the first against it.
    weight, bias = 0.1 * (-1.5 - 0.5 + 0.75) / 3, 0.1 * (-1.5 - 0.25 + 0.75) / 3
    close(numbers_of(trainer.actor, "logits"), [-weight, weight, -bias, log(3) + bias])


@pytest.mark.parametrize("algo", ["a2c", "a3c"])
def test_a2c_and_a3c(algo):
    metrics = policy_gradient(algo).update(rollout(STEPS))
    advantages = [2 + 0.25 * -1, -1, 3]
    close(metrics["td_delta"], DELTAS)
    close(metrics["loss/actor"], weighted(advantages))
    close(metrics["loss/critic"], 0.5 * (1.75**2 + 1 + 9) / 3)
    close(metrics["grad_norm/critic"], math.hypot(1.75 - 2 + 3, 1.75 - 1 + 3) / 3)


def test_a2c_standardizes_for_the_actor_alone():
    metrics = policy_gradient("a2c", "algo.standardize=true").update(rollout(STEPS))
    close(metrics["loss/actor"], weighted(standardized(1.75, -1, 3)))
    close(metrics["loss/critic"], 0.5 * (1.75**2 + 1 + 9) / 3)


@pytest.mark.parametrize("network", ["mlp", "shared"])
@pytest.mark.parametrize("continuous", [False, True])
def test_a3c_updates_as_a2c_does(network, continuous):
    same = (f"network={network}", "network.hidden=[8]", "optimizer=rmsprop", "optimizer.lr=0.01")
    same += ("algo.gae_lambda=0.9", "algo.entropy_weight=0.1", "optimizer.max_grad_norm=1")
    a2c = linear_trainer("a2c", *same, "algo.standardize=false", continuous=continuous)
    a3c = linear_trainer("a3c", *same, continuous=continuous)
    for _ in range(3):
        assert_identical(a3c.update(rollout(STEPS)), a2c.update(rollout(STEPS)))
    assert_identical(a3c.state_dict(), a2c.state_dict())


@pytest.mark.parametrize(
    ("algo", "overrides", "advantages", "errors"),
    [
        # The returns are 2, 0 and 5, or with V(3) = 6 past the time limit 3.5, 3 and 5.
        ("reinforce", [], [2, 0, 5], [1.5, -1, 3]),
        ("reinforce", ["algo.bootstrap=false"], [2, 0, 5], [0, -4, 3]),
        ("reinforce", ["algo.standardize=true"], standardized(2, 0, 5), [1.5, -1, 3]),
        ("mc_actor_critic", [], [1.5, -1, 3], [1.5, -1, 3]),
        ("mc_actor_critic", ["algo.bootstrap=false"], [0, -4, 3], [0, -4, 3]),
        ("mc_actor_critic", ["algo.standardize=true"], standardized(1.5, -1, 3), [1.5, -1, 3]),
    ],
)
@pytest.mark.parametrize(("reduction", "factor"), [("mean", 1), ("sum", 3)])
def test_whole_episodes(algo, overrides, advantages, errors, reduction, factor):
    batch = rollout(*EPISODES)
    metrics = policy_gradient(algo, f"algo.reduction={reduction}", *overrides).update(batch)
    close(metrics["td_delta"][batch.valid], DELTAS)
    close(metrics["loss/actor"], factor * weighted(advantages))
    close(metrics["loss/critic"], factor * 0.5 * sum(error**2 for error in errors) / 3)


def test_the_actor_of_reinforce_ignores_its_critic():
    one, other = policy_gradient("reinforce"), policy_gradient("reinforce")
    set_layer(other.critic, "value", [math.nan], [math.nan])
    for trainer in (one, other):
        trainer.update(rollout(*EPISODES))
    assert_identical(one.actor.network.weights, other.actor.network.weights)


def test_ppo_judges_a_rollout_once():
    samples, metrics = policy_gradient("ppo").prepare(rollout(STEPS))
    close(metrics["td_delta"], DELTAS)
    close(samples.advantage, [1.75, -1, 3])
    close(samples.target, [2 + 1.75, 4 - 1, 2 + 3])
    close(-samples.old_log_prob, SURPRISES)


def test_ppo_clips_only_the_ratios_that_have_gone_the_way_of_their_advantage():
    ratios = row(1.5, 1.5, 0.5, 0.5, 1.1)
    samples = Samples(
        valid=None,
        obs=column(0, 0, 0, 0, 0),
        action=column(1, 1, 1, 1, 1),
        old_log_prob=(0.75 / ratios).log(),
        advantage=row(1, -1, 2, -2, 3),
        target=row(1, 1, 1, 1, 4),
    )
    metrics = policy_gradient("ppo", "algo.clip_range=0.2").update(samples)
    close(metrics["loss/actor"], -(1.2 - 1.5 + 0.5 * 2 - 0.8 * 2 + 1.1 * 3) / 5)
    close(metrics["grad_norm/actor"], 2**0.5 * 0.25 * (-1.5 + 0.5 * 2 + 1.1 * 3) / 5)
    close(metrics["loss/critic"], 0.5 * 20 / 5)
    close(metrics["policy/clip_fraction"], [1, 1, 1, 1, 0])
    close(metrics["policy/approx_kl"], ratios - 1 - ratios.log())


def test_ppo_standardizes_each_minibatch():
    old_log_prob = (0.75 / row(1.1, 1, 1)).log()
    samples = Samples(
        None, column(0, 0, 0), column(1, 1, 1), old_log_prob, row(5, 3, 1), row(0, 0, 0)
    )
    metrics = policy_gradient("ppo", "algo.standardize=true").update(samples)
    close(metrics["loss/actor"], -(1.1 + 0 - 1) / 3)


@pytest.mark.parametrize(
    "algo", ["reinforce", "mc_actor_critic", "actor_critic", "a2c", "a3c", "ppo"]
)
def test_the_entropy_bonus_lowers_the_actors_loss(algo):
    def actor_loss(weight):
        trainer, batch = policy_gradient(algo, f"algo.entropy_weight={weight}"), rollout(STEPS)
        with torch.no_grad():
            batch = trainer.prepare(batch)[0] if has(algo, "epochs") else batch
        return trainer.update(batch)["loss/actor"]

    close(actor_loss(0.1) - actor_loss(0), -0.1 * ENTROPY)


def test_a_gaussian_policy_is_judged_by_its_unclipped_action():
    unit = ("algo.variance=learned", "algo.initial_std=0.5", "algo.bounded_mean=false")
    trainer = linear_trainer("actor_critic", *unit, "algo.entropy_weight=0", continuous=True)
    set_layer(trainer.actor, "mean", [0], [0.5])
    set_layer(trainer.critic, "value", [0], [0])
    metrics = trainer.update(rollout([(0, 1.5, 3, 0, "terminated")]))  # two deviations out
    close(metrics["loss/actor"], 3 * (2**2 / 2 + log(0.5) + log(2 * math.pi) / 2))
    close(numbers_of(trainer.actor, "mean"), [0, 0.5 + 0.1 * 3 * 2 / 0.5])
    close(numbers_of(trainer.actor, "spread"), [0.1 * 3 * (2**2 - 1)])


@pytest.mark.parametrize(("double", "delta", "loss"), [(True, 1, 0.5), (False, 3, 2 * (3 - 1))])
def test_dqn(double, delta, loss):
    """In state 2 the critic prefers action 1, and the target network values the two at 6 and 2."""
    trainer = linear_trainer("dqn", f"algo.double={double}", "algo.huber_threshold=2")
    set_layer(trainer.critic, "q", [1, 2], [0, 0])
    set_layer(trainer.target_critic, "q", [3, 1], [0, 0])
    batch = replayed((1, 0, 1, 2, "truncated"), (2, 1, 3.5, 3, "terminated"))
    metrics = trainer.update(batch, None)
    close(metrics["td_delta"], [delta, -0.5])
    close(metrics["critic/q_mean"], [1, 4])
    close(metrics["loss/critic"], (loss + 0.5**2 / 2) / 2)
    step = 0.1 * min(delta, 2) / 2
    close(numbers_of(trainer.critic, "q"), [1 + step, 2 - 0.05, step, -0.025])

    close(numbers_of(trainer.target_critic, "q"), [3, 1, 0, 0])
    trainer.delayed_update(batch, None)
    close(numbers_of(trainer.target_critic, "q"), numbers_of(trainer.critic, "q"))


CONTROLLED = replayed((1, 0.5, 1, 2, "truncated"), (2, -1, 2, 3, "terminated"))


def continuous_trainer(algo, critics, target_critics, *overrides):
    """Each critic is given as its weights on the state and on the action. They stand still."""
    trainer = linear_trainer(algo, "optimizer.critic_lr=0", "algo.tau=0.25", *overrides)
    for role, twins in ((trainer.critic, critics), (trainer.target_critic, target_critics)):
        for twin, weights in enumerate(twins):
            set_layer(role, "value", weights, [0], twin=twin)
    if hasattr(trainer, "target_actor"):
        set_layer(trainer.actor, "action", [0], [atanh(0.5)])
        set_layer(trainer.target_actor, "action", [0], [atanh(-0.5)])
    return trainer


def check_deterministic_step(trainer, metrics):
    """The actor plays 0.5 and climbs Q = s + 2a, whose slope tanh cuts to 2 * (1 - 0.5^2)."""
    close(metrics["loss/actor"], -(2 + 3) / 2)
    weight, bias = 0.1 * 1.5 * (1 + 2) / 2, atanh(0.5) + 0.1 * 1.5
    close(numbers_of(trainer.actor, "action"), [weight, bias])
    close(numbers_of(trainer.target_actor, "action"), [weight / 4, (bias + 3 * atanh(-0.5)) / 4])
    close(numbers_of(trainer.target_critic, "value"), [(1 + 3 * 2) / 4, 2, 0])


def test_ddpg():
    trainer = continuous_trainer("ddpg", [[1, 2]], [[2, 2]])
    metrics = trainer.update(CONTROLLED, None)
    close(metrics["td_delta"], [1 + 0.5 * (4 - 1) - 2, 2 - 0])
    close(metrics["loss/critic"], (0.5**2 + 2**2) / 2)
    close(metrics["grad_norm/critic"], math.hypot(0.5 + 4, 0.25 - 2, 0.5 + 2))
    check_deterministic_step(trainer, metrics)


@pytest.mark.parametrize(
    ("noise", "next_value"),
    # The target action is -0.5 + clip(0.2 noise, 0.75), within the bounds.
    [(1, min(4 - 0.6, 3 + 0.3)), (9, min(4 + 0.5, 3 - 0.25)), (-9, min(4 - 2, 3 + 1))],
)
def test_td3(noise, next_value):
    smoothing = ("algo.target_noise_std=0.2", "algo.target_noise_clip=0.75")
    trainer = continuous_trainer("td3", [[1, 2], [0, -4]], [[2, 2], [1.5, -1]], *smoothing)
    before = {name: tensor.clone() for name, tensor in trainer.state_dict().items()}
    metrics = trainer.update(CONTROLLED, column(noise, 0))
    target = 1 + 0.5 * next_value
    close(metrics["td_delta"], [target - 2, 2 - 0])
    close(metrics["loss/critic"], ((target - 2) ** 2 + 4) / 2 + ((target + 2) ** 2 + 4) / 2)

    for name in ("actor", "target_actor", "target_critic"):
        assert_identical(getattr(trainer, name).network.weights, before[f"{name}.network.weights"])
    check_deterministic_step(trainer, trainer.delayed_update(CONTROLLED, None))


def squashed(noise):
    """The action and its log-probability when the mean is 0.25 and the deviation 0.5."""
    action = tanh(0.25 + 0.5 * noise)
    return action, -(noise**2) / 2 - log(0.5) - log(2 * math.pi) / 2 - log(1 - action**2)


@pytest.mark.parametrize(
    ("overrides", "target_entropy"),
    [([], -1), (["algo.target_entropy=3"], 3), (["algo.tune_temperature=false"], None)],
)
def test_sac(overrides, target_entropy):
    trainer = continuous_trainer(
        "sac", [[1, 2], [1, -4]], [[2, 2], [1.5, -1]], "algo.temperature=0.2", *overrides
    )
    set_layer(trainer.actor, "mean", [0], [0.25])
    set_layer(trainer.actor, "log_std", [0], [log(0.5)])
    metrics = trainer.update(CONTROLLED, torch.stack([column(2, 0), column(1, -1)], 1))

    action, log_prob = squashed(2)
    target = 1 + 0.5 * (min(4 + 2 * action, 3 - action) - 0.2 * log_prob)
    close(metrics["td_delta"], [target - 2, 2 - 0])
    close(metrics["loss/critic"], ((target - 2) ** 2 + 4) / 2 + ((target + 1) ** 2 + 16) / 2)

    (up, up_log_prob), (down, down_log_prob) = squashed(1), squashed(-1)
    entropy = -(up_log_prob + down_log_prob) / 2
    close(metrics["loss/actor"], -0.2 * entropy - ((1 - 4 * up) + (2 + 2 * down)) / 2)
    # d/du of alpha log pi is 2 alpha a, and that of Q its weight on the action times 1 - a^2.
    slope = (0.4 * up + 4 * (1 - up**2) + 0.4 * down - 2 * (1 - down**2)) / 2
    close(numbers_of(trainer.actor, "mean")[1], 0.25 - 0.1 * slope)

    surplus = 0 if target_entropy is None else entropy - target_entropy
    close(trainer.log_alpha.weights, log(0.2) - 0.1 * surplus)
    close(numbers_of(trainer.target_critic, "value", twin=1), [(1 + 3 * 1.5) / 4, -7 / 4, 0])


@pytest.mark.parametrize("pessimism", [0, 0.5, 1])
def test_crossq(pessimism):
    def both(one, other):
        return (one + other) / 2 - pessimism * abs(one - other) / 2

    line = ("algo.temperature=0.2", f"algo.pessimism={pessimism}")
    trainer = continuous_trainer("crossq", [[1, 2], [1, -4]], [[2, 2], [1.5, -1]], *line)
    set_layer(trainer.actor, "mean", [0], [0.25])
    set_layer(trainer.actor, "log_std", [0], [log(0.5)])
    trainer.target_range.copy_(row(-9, 9))
    metrics = trainer.update(CONTROLLED, column(2, 0))

    action, log_prob = squashed(2)
    target = 1 + 0.5 * (both(4 + 2 * action, 3 - action) - 0.2 * log_prob)
    close(metrics["td_delta"], [target - 2, 2 - 0])
    close(metrics["loss/critic"], ((target - 2) ** 2 + 4) / 2 + ((target + 1) ** 2 + 16) / 2)
    close(numbers_of(trainer.target_critic, "value", twin=1), [(1 + 3 * 1.5) / 4, -7 / 4, 0])
    close(numbers_of(trainer.actor, "mean"), [0, 0.25])

    metrics = trainer.delayed_update(CONTROLLED, column(1, -1))
    (up, up_log_prob), (down, down_log_prob) = squashed(1), squashed(-1)
    entropy = -(up_log_prob + down_log_prob) / 2
    q = (both(1 + 2 * up, 1 - 4 * up) + both(2 + 2 * down, 2 - 4 * down)) / 2
    close(metrics["loss/actor"], -0.2 * entropy - q)
    close(trainer.log_alpha.weights, log(0.2) - 0.1 * (entropy + 1))


@pytest.mark.parametrize(
    ("q", "targets"), [(50, [1, 1.5, 1.75]), (-50, [1, 1, 1]), (1.2, [1, 1.5, 1.6])]
)
def test_crossq_bootstraps_from_no_value_beyond_its_earlier_targets(q, targets):
    """A step that pays 1 is worth at most 1 / (1 - 0.5), whatever the target critics claim."""
    line = ("algo.temperature=1e-9", "optimizer.lr=0")
    trainer = continuous_trainer("crossq", [[q, 0], [q, 0]], [[q, 0], [q, 0]], *line)
    batch = replayed((0, 0, 1, 1, None))
    close([trainer.update(batch, column(0))["critic/target"].item() for _ in targets], targets)
    close(trainer.target_range, [0, targets[-1]])


@pytest.mark.parametrize("ends", [False, True])
def test_crossq_looks_one_step_ahead_of_an_action_that_is_strange_to_its_policy(ends):
    line = ("algo.temperature=1e-9", "algo.n_steps=2", "algo.max_drift=2")
    trainer = continuous_trainer("crossq", [[1, 0], [1, 0]], [[1, 0], [1, 0]], *line)
    set_layer(trainer.actor, "mean", [0], [0.25])
    set_layer(trainer.actor, "log_std", [0], [log(0.5)])
    trainer.target_range.copy_(row(-99, 99))
    actions = [tanh(0.25 + 0.5 * deviations) for deviations in (1.9, -1.9, 2.1, -2.1, 99)]
    first = replayed(*((0, action, 1, 2, None) for action in actions))
    ones = torch.ones(1, 5)
    later = {"rewards": torch.stack([ones, 6 * ones], -1), "span": 2 * ones}
    later |= {"last_obs": 4 * first.next_obs, "last_terminated": ones.bool() & ends}
    metrics = trainer.update(Replayed(**vars(first) | later), column(0, 0, 0, 0, 0))
    one_step, two_steps = 1 + 0.5 * 2, 1 + 0.5 * 6 + 0.25 * 8 * (not ends)
    close(metrics["critic/target"], [two_steps] * 2 + [one_step] * 3)
    close(metrics["td_delta"], [one_step] * 5)


def test_crossq_turns_pessimistic_for_good_at_the_first_termination():
    line = ("algo.temperature=1e-9", "algo.tau=0")
    trainer = continuous_trainer("crossq", [[0, 0], [0, 0]], [[2, 0], [6, 0]], *line)
    trainer.target_range.copy_(row(-9, 9))
    targets = []
    for end in (None, "truncated", "terminated", None):
        batch = replayed((0, 0, 0, 1, None), (0, 0, 0, 1, end))
        targets.append(trainer.update(batch, column(0, 0))["critic/target"][0, 0].item())
    close(targets, [0.5 * 4, 0.5 * 4, 0.5 * 2, 0.5 * 2])
