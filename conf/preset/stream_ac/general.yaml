# @package _global_
defaults:
  - override /optimizer: adamax
total_steps: 1_000_000
env: {normalize_obs: true, normalize_reward: true}
network: {hidden: [128, 128], activation: leaky_relu, norm: layer, affine: false, init: sparse}
# Without momentum, no weight moves by more than the rate in one step.
optimizer: {lr: 2.0e-4, critic_lr_scale: 2, schedule: linear, beta1: 0, beta2: 0.99995}
