# @package _global_
defaults: [crossq/general, _self_]
total_steps: 420_000
algo: {gamma: 0.98, n_steps: 3, tau: 0.03, pessimism: 0.25, target_entropy: -4, noise_hold_steps: [1]}
env: {num_envs: 2, normalize_obs: false}  # most inputs are contact forces, which are seldom far from 0
eval: {every_steps: 250_000}
