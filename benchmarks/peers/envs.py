"""An env with Dict observations, for both sides."""

import gymnasium as gym
from gymnasium.spaces import Box, Dict
from gymnasium.wrappers import TransformObservation


def dict_cartpole(render_mode: str | None = None) -> gym.Env:
    env = gym.make("CartPole-v1", render_mode=render_mode)
    high = env.observation_space.high
    space = Dict(cart=Box(-high[:2], high[:2]), pole=Box(-high[2:], high[2:]))
    return TransformObservation(env, lambda obs: {"cart": obs[:2], "pole": obs[2:]}, space)


gym.register("DictCartPole-v0", "peers.envs:dict_cartpole")
