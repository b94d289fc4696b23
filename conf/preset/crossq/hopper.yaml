# @package _global_
defaults: [crossq/general, _self_]
total_steps: 600_000
algo: {tau: 0.05, pessimism: 1, target_entropy: 0}  # with less entropy, the gait peaks and then decays
env: {num_envs: 8}
eval: {every_steps: 200_000}
