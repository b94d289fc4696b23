# @package _global_
total_steps: 100_000
env: {num_envs: 4, normalize_obs: true, normalize_reward: true}
network: {critic_hidden: [128, 128], activation: relu, norm: layer}
optimizer: {lr: 2.0e-3, schedule: linear}
