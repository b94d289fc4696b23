# @package _global_
defaults: [crossq/general, _self_]
total_steps: 700_000
algo: {gamma: 0.99, pessimism: 1, target_entropy: -3}
env: {num_envs: 4}
optimizer: {lr: 2.0e-3}
eval: {every_steps: 250_000}
