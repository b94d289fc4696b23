# @package _global_
total_steps: 50_000
algo:
  n_steps: 3
  tau: 0.01
  temperature: 0.001  # it is tuned slowly, and while too high it keeps actions off their bounds
env: {num_envs: 2, normalize_obs: true, reward_scale: 0.1}
network: {activation: relu}
optimizer: {lr: 1.0e-3, critic_lr_scale: 2, schedule: linear}
eval: {every_steps: 10_000}
