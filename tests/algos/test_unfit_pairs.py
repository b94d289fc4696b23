"""What cannot work is refused, and every algorithm that the message offers instead does work."""

import re

import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from support import plan, takes
from torch import nn

from rlrun.errors import Refusal
from rlrun.registry import TRAINERS

ENVS = {
    "env=cartpole": Discrete,
    "env=pendulum": Box,
    "env.id=probe_envs:MultiDiscreteAction-v0": MultiDiscrete,
    "env.id=probe_envs:MultiBinaryAction-v0": MultiBinary,
}
POLICY_GRADIENTS = {
    "reinforce",
    "mc_actor_critic",
    "actor_critic",
    "stream_ac",
    "a2c",
    "a3c",
    "ppo",
}
BOX_ONLY = {"ddpg", "td3", "sac", "crossq"}


def refusal(*line):
    try:
        plan("preset=null", *line)
    except Refusal as error:
        return str(error)
    return None


def check_offers(*line):
    """The algorithms that take this line. All others must be refused, with those named."""
    messages = {algo: refusal(f"algo={algo}", *line) for algo in TRAINERS}
    able = {algo for algo, message in messages.items() if message is None}
    for algo in TRAINERS.keys() - able:
        assert messages[algo].startswith(algo)
        assert set(re.findall(r"\w+", messages[algo].rpartition(":")[2])) == able
    return able


@pytest.mark.parametrize(("env", "space"), ENVS.items())
def test_action_spaces(env, space):
    able = check_offers(env)
    assert able == {algo for algo in TRAINERS if takes(algo, space)}
    assert able >= POLICY_GRADIENTS
    assert ("dqn" in able) == (space is Discrete)
    assert all((algo in able) == (space is Box) for algo in BOX_ONLY)


def test_infinite_action_bounds():
    line = ("env.id=probe_envs:Unbounded-v0",)
    assert check_offers(*line) >= POLICY_GRADIENTS
    for algo in BOX_ONLY:
        assert "finite action bounds" in refusal(f"algo={algo}", *line)


def test_a_shared_trunk():
    able = check_offers("network=shared")
    assert able >= POLICY_GRADIENTS - {"reinforce"}
    assert able.isdisjoint({"reinforce", "dqn", *BOX_ONLY})


def test_a_dueling_network():
    assert check_offers("network=dueling") & {"dqn", "a2c", "sac"} == {"dqn"}


class Normalizing(nn.BatchNorm1d):
    def __init__(self, obs_shape):
        super().__init__(*obs_shape)


class Branching(nn.Module):
    def __init__(self, obs_shape):
        super().__init__()

    def forward(self, obs):
        return obs if obs.sum() > 0 else -obs


class OnlyCritic(Branching):
    def forward(self, obs, action):
        return obs * action


class Pair(Branching):
    def forward(self, obs):
        return obs, obs


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("algo=td3 env=cartpole", "Discrete(2). Try env=pendulum"),
        ("algo=dqn env=pendulum", "Try env=cartpole"),
        ("algo=reinforce env.id=probe_envs:Endless-v0", "env.max_episode_steps"),
        ("algo=mc_actor_critic env.id=probe_envs:Endless-v0", "env.max_episode_steps"),
        ("algo=stream_ac env.num_envs=17", "env.num_envs may be at most 16"),
        ("algo=crossq algo.batch_size=1", "at least 2"),
        ("env=cartpole network=tabular", "needs Discrete observations"),
        ("env=corridor network=tabular network.hidden=[8]", "no hidden layers"),
        ("env=corridor network=tabular network.critic_hidden=[8]", "network.critic_hidden"),
        ("env=corridor network=tabular network.critic_hidden=[]", "a table has no hidden"),
        ("env=corridor network=tabular network.norm=layer", "network.norm has no effect"),
        ("network.hidden=[] network.norm=layer", "network.norm has no effect"),
        ("network.affine=false", "no layer is normalised"),
        (
            "algo=crossq network.hidden=[] network.critic_hidden=[4] network.norm=layer",
            "batch-norm",
        ),
        ("network.critic_hidden=[4,1] network.norm=layer", "one unit"),
        ("network=shared network.critic_hidden=[8]", "shares the actor's layers"),
        ("algo=dqn network.hidden=[4] network.critic_hidden=[8]", "only a critic"),
        ("network.critic_hidden=[10000000,10000000]", "critic_hidden=[10000000, 10000000] does"),
        (f"algo=td3 network._target_={__name__}.OnlyCritic", "None except in a critic"),
        ("env=cartpole network=cnn", "images have 2 to 4 axes"),
        (f"network._target_={__name__}.Normalizing", "LayerNorm"),
        (f"network._target_={__name__}.Branching", "breaks rule 3"),
        (f"network._target_={__name__}.Pair", "one tensor"),
        (f"network._target_={__name__}.Missing", "Missing"),
        (f"algo._target_={__name__}.Normalizing", "must be a subclass"),
        ("algo._target_=no_such_module.Trainer", "cannot be imported"),
        ("network=shared optimizer.critic_lr=0.1", "one rate"),
        ("algo=dqn optimizer.critic_lr=0.1", "one network"),
        ("env=cartpole algo.initial_std=1", "discrete"),
        ("env=pendulum algo.variance=state algo.initial_std=1", "a head gives the variance"),
        ("env.id=probe_envs:Unbounded-v0 algo.bounded_mean=true", "no bounds"),
        ("algo=td3 algo.noise=gaussian algo.ou_theta=0.1", "algo.noise=ou"),
        ("algo=ddpg algo.noise=ou algo.perturb_every_updates=3", "algo.noise=parameter"),
        ("algo=sac algo.tune_temperature=false algo.target_entropy=0", "temperature is fixed"),
    ],
)
def test_a_refusal_names_the_cause_or_the_fix(line, words):
    assert words in refusal(*line.split())


def test_a_critics_hidden_layers_are_enough_for_a_norm_and_an_activation():
    line = "network.hidden=[] network.critic_hidden=[4] network.norm=layer network.activation=relu"
    assert refusal(*line.split()) is None
