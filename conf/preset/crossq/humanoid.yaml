# @package _global_
defaults: [crossq/general, _self_]
total_steps: 450_000
algo: {gamma: 0.99, tau: 0.05, pessimism: 1, target_entropy: -8, noise_hold_steps: [1]}
env: {num_envs: 2, normalize_obs: false}
eval: {every_steps: 250_000}
