"""Every algorithm learns the probes' known values and best actions, over every kind of space."""

import gymnasium as gym
import numpy as np
import pytest
from algo_support import CONTINUOUS, REPLAYING, advance_to, close, column
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from probe_envs import Bandit, ImageObs
from support import FUSED, has, plan, quick, started, takes, trained, where_used

from rlrun.models.critics import ActionValue, StateValue
from rlrun.registry import TRAINERS


class DiscreteObs(Bandit):
    observation_space = Discrete(3, start=-1)

    def observe(self):
        return self.context


class SmallImage(ImageObs):
    observation_space = Box(0, 255, (3, 3, 2), np.uint8)

    def observe(self):
        return super().observe()[::3, ::3, :2]


gym.register("DiscreteObs-v0", DiscreteObs)
gym.register("SmallImage-v0", SmallImage, max_episode_steps=2)

PAIRS = [
    pytest.param(algo, space is Box, id=f"{algo}-{space.__name__}")
    for algo in TRAINERS
    for space in (Discrete, Box)
    if takes(algo, space)
]


@pytest.fixture(params=[range(2), pytest.param(range(2, 10), marks=pytest.mark.slow)], ids=len)
def seeds(request):
    return request.param


def fast(algo, updates):
    """Settings that learn a probe within that many updates, if its episodes last one step."""
    replays, rollout_steps = algo in REPLAYING, 2 if has(algo, "rollout_steps") else 1
    per_update, warmup = (4, 128) if replays else (16, 0)
    return [
        *where_used(algo, rollout_steps=2, epochs=1, batch_size=64, warmup_steps=warmup, tau=0.5),
        *where_used(algo, noise_std=0.3, temperature=0.01, policy_delay=1),
        *where_used(algo, workers=1),  # several would race, and the result with them
        f"env.num_envs={per_update // rollout_steps}",
        f"total_steps={warmup + updates * per_update}",
        *("optimizer.lr=0.01", "optimizer.beta1=0.5", "optimizer.schedule=linear"),
        *("eval.episodes=20", "log.every_steps=1e6"),
    ]


def chunks(algo, line, seeds):
    """A plan for each seed, in as few chunks as the algorithm allows."""
    plans = [plan(*line, f"seed={seed}") for seed in seeds]
    return [plans] if algo in FUSED else [[each] for each in plans]


def critic_at(rate, algo, overrides):
    one_optimizer = algo == "dqn" or "network=shared" in overrides
    return [] if one_optimizer else [f"optimizer.critic_lr={rate}"]


@pytest.fixture
def learns_best_action(tmp_path, seeds):
    """Asserts a return near the best, which is 1. A policy that ignores the observation gets at
    most 0.75, and the first policy of a probe without one at most 0.85."""

    def check(algo, probe, *overrides, continuous=None, updates=None):
        easy = continuous is None and algo not in REPLAYING
        updates = updates or (25 if easy else 80)
        updates *= 2 if algo == "crossq" else 1  # its actor learns at every second one
        line = [*quick(algo, probe, continuous), *fast(algo, updates)]
        if "network=tabular" not in overrides:
            line += ["network.activation=relu", "network.init=orthogonal"]
        line += ["network.hidden=[32]", *critic_at(0.06, algo, overrides), *overrides]
        for index, plans in enumerate(chunks(algo, line, seeds)):
            returns = [run.eval_return_mean for run in trained(tmp_path / str(index), *plans)]
            assert min(returns) >= 0.92, returns

    return check


@pytest.fixture
def learns_values(seeds):
    """Asserts a linear critic's value of each observation, under the best action."""

    def check(algo, probe, values, *overrides):
        line = [*quick(algo, probe), *fast(algo, 0), "network.hidden=[]", "optimizer.lr=0.3"]
        line += where_used(algo, tau=1, target_every_updates=1, warmup_steps=16, batch_size=16)
        line += where_used(algo, temperature=1e-6, tune_temperature=False)
        for plans in chunks(algo, [*line, "optimizer.beta2=0.9", *overrides], seeds):
            with started(*plans) as routine:
                advance_to(routine, plans[0].settings.total_steps)
            obs = column(*values).repeat(len(plans), 1, 1)
            close(value_of(routine.learner.trainer, obs), [*values.values()] * len(plans), 0.04)

    return check


def value_of(trainer, obs):
    if isinstance(trainer.critic, StateValue):
        return trainer.critic(obs)
    if isinstance(trainer.critic, ActionValue):
        return trainer.critic(obs, trainer.best_action(obs)).mean(0)
    return trainer.critic(obs).amax(-1)


@pytest.mark.parametrize("algo", TRAINERS)
def test_one_for_ever_is_worth_ten_in_spite_of_a_time_limit(learns_values, algo):
    """If the limit ended the task, it would be worth 1.8."""
    short = ("env.max_episode_steps=2", "env.num_envs=1", "total_steps=320")
    learns_values(algo, "Forever", {1: 10}, "algo.gamma=0.9", *short)


@pytest.mark.parametrize("algo", TRAINERS)
def test_nothing_follows_a_termination(learns_values, algo):
    few = ("env.num_envs=1", "total_steps=240", *where_used(algo, n_steps=2))
    learns_values(algo, "ThreeSteps", {0: 3, 1: 2, 2: 1}, "algo.gamma=1", *few)


@pytest.mark.parametrize(("algo", "continuous"), PAIRS)
def test_an_action_that_pays_a_step_later(learns_best_action, algo, continuous):
    """The env overwrites one float64 array, and returns NumPy scalars."""
    updates = 200 if continuous else 60
    learns_best_action(algo, "ReusedArray", continuous=continuous, updates=updates)


@pytest.mark.parametrize("probe", ["DictObs", "TupleObs", "MultiDiscreteObs", "MultiBinaryObs"])
@pytest.mark.parametrize("algo", TRAINERS)
def test_structured_observations(learns_best_action, algo, probe):
    learns_best_action(algo, probe)


@pytest.mark.parametrize("algo", TRAINERS)
def test_pixels_through_the_cnn(learns_best_action, algo):
    line = [f"env.id={__name__}:SmallImage-v0", "network=cnn", "network.kwargs.channels=[12]"]
    line += ["optimizer.lr=0.002", *critic_at(0.02, algo, []), *where_used(algo, noise_std=0.5)]
    learns_best_action(algo, "Bandit", *line, updates=180 if algo in REPLAYING else 30)


@pytest.mark.parametrize("network", ["network=mlp", "network=tabular network.hidden=[]"])
@pytest.mark.parametrize("algo", [algo for algo in TRAINERS if takes(algo, Discrete)])
def test_discrete_spaces_that_start_below_zero(learns_best_action, algo, network):
    learns_best_action(algo, "ShiftedDiscrete", *network.split())


@pytest.mark.parametrize("algo", [algo for algo in CONTINUOUS if not takes(algo, Discrete)])
def test_discrete_observations_with_continuous_actions(learns_best_action, algo):
    learns_best_action(algo, "Bandit", f"env.id={__name__}:DiscreteObs-v0")


@pytest.mark.parametrize(
    ("algo", "probe"),
    [
        (algo, f"{space.__name__}Action")
        for algo in TRAINERS
        for space in (MultiDiscrete, MultiBinary)
        if takes(algo, space)
    ],
)
def test_actions_with_several_choices(learns_best_action, algo, probe):
    learns_best_action(algo, probe, "optimizer.lr=0.003", updates=40)


@pytest.mark.parametrize("algo", CONTINUOUS)
def test_bounds_that_differ_and_are_off_centre(learns_best_action, algo):
    learns_best_action(algo, "OffCentre", continuous=False)


@pytest.mark.parametrize("algo", [a for a in CONTINUOUS if not TRAINERS[a].needs_bounds])
def test_a_gaussian_policy_without_bounds(learns_best_action, algo):
    learns_best_action(algo, "Unbounded", continuous=False, updates=50)


VARIANTS = [
    *((algo, "network=shared") for algo, trainer in TRAINERS.items() if trainer.can_share),
    ("mc_actor_critic", "algo.variance=state algo.bounded_mean=true"),
    ("stream_ac", "algo.variance=state_std optimizer=adamax"),
    ("dqn", "network=dueling algo.double=false"),
    ("dqn", "network=dueling algo.double=true"),
    ("ddpg", "algo.noise=ou"),
    ("ddpg", "algo.noise=parameter algo.perturb_every_updates=1"),
    ("td3", "algo.noise=ou"),
    ("ppo", "env.normalize_obs=true env.normalize_reward=true"),
    ("sac", "env.normalize_obs=true"),
    ("crossq", "env.normalize_obs=true env.normalize_reward=true network.norm=layer"),
]


@pytest.mark.parametrize(("algo", "line"), VARIANTS)
def test_variants(learns_best_action, algo, line):
    learns_best_action(algo, "Bandit", *line.split(), continuous="variance" in line or None)
