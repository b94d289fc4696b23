# @package _global_
defaults: [crossq/general, _self_]
total_steps: 700_000
algo: {gamma: 0.99, n_steps: 5, pessimism: 1, target_entropy: -8, noise_hold_steps: [1, 2, 4, 8]}
env: {num_envs: 4}
optimizer: {critic_lr_scale: 2}
eval: {every_steps: 250_000}
