# @package _global_
defaults: [crossq/general, _self_]
total_steps: 1_400_000
algo:
  gamma: 0.98
  buffer_size: 100_000
  warmup_steps: 10_000
  n_steps: 1
  tau: 0.05
  pessimism: 0
  temperature: 0.02
  noise_hold_steps: [1]
env: {num_envs: 4}
optimizer: {lr: 7.0e-4, critic_lr_scale: 2}
eval: {every_steps: 500_000}
