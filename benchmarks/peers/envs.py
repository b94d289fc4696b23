"""Envs with Dict and image observations, for both sides."""

import gymnasium as gym
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers import TransformAction, TransformObservation


def dict_cartpole(render_mode: str | None = None) -> gym.Env:
    env = gym.make("CartPole-v1", render_mode=render_mode)
    high = env.observation_space.high
    space = Dict(cart=Box(-high[:2], high[:2]), pole=Box(-high[2:], high[2:]))
    return TransformObservation(env, lambda obs: {"cart": obs[:2], "pole": obs[2:]}, space)


def large_catch(render_mode: str | None = None) -> gym.Env:
    """With actions that count from 0, as Stable-Baselines3's DQN needs."""
    env = gym.make("catch:Catch-v0", size=84)
    return TransformAction(env, lambda action: action - 1, Discrete(3))


gym.register("LargeCatch-v0", "peers.envs:large_catch")
gym.register("DictCartPole-v0", "peers.envs:dict_cartpole")
