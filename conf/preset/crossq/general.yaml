# @package _global_
total_steps: 100_000
env: {num_envs: 1, normalize_obs: true, normalize_reward: true}
network: {critic_hidden: [128, 128], activation: relu, norm: layer}
optimizer: {lr: 1.0e-3, schedule: linear}
