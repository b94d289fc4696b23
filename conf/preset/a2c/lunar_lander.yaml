# @package _global_
# RL Zoo's settings.
defaults:
  - override /optimizer: rmsprop
total_steps: 200_000
algo: {gamma: 0.995, gae_lambda: 1.0, rollout_steps: 5, entropy_weight: 1.0e-5}
env: {num_envs: 8}
network: {init: orthogonal}
optimizer: {lr: 8.3e-4, schedule: linear, max_grad_norm: 0.5}
