# @package _global_
total_steps: 300_000
algo:
  gamma: 0.995          # at 0.99, a lander learns to hover
  gae_lambda: 0.9
  rollout_steps: 256
  batch_size: 256
  entropy_weight: 0.01  # with less, a walker settles early on a slow gait
  initial_std: 0.4
  bounded_mean: true
env: {num_envs: 8, normalize_obs: true, normalize_reward: true}
network: {init: orthogonal}
optimizer: {lr: 5.0e-4, critic_lr_scale: 2, schedule: linear, max_grad_norm: 0.5}
