# @package _global_
# The best of 2 trials of rlrun tune: IQM 9.25 on 2 fresh seeds.
defaults:
- override /algo: a2c
- override /env: cartpole
- override /network: mlp
- override /optimizer: adam
- override /preset: null
algo:
  rollout_steps: 4
env:
  num_envs: 2
  max_episode_steps: 10
network:
  hidden:
  - 4
optimizer:
  lr: 0.00137
total_steps: 96
eval:
  episodes: 2
  every_steps: null
log:
  every_steps: 48
engine: eager
