algo:
  name: actor_critic
  gamma: 0.99
  entropy_weight: 0.0
  value_weight: 0.5
  variance: learned
  initial_std: 0.5
  bounded_mean: false
env:
  id: CartPole-v1
  kwargs: {}
  num_envs: 2
  wrappers: []
  max_episode_steps: 10
  randomize: {}
  normalize_obs: true
  normalize_reward: true
  reward_scale: 1.0
  backend: auto
network:
  hidden:
  - 4
  activation: tanh
  init: pytorch
  shared: false
  dueling: false
  _target_: null
  kwargs: {}
optimizer:
  critic_lr: 0.001
  critic_lr_scale: 1.0
  schedule: constant
  max_grad_norm: null
  name: adam
  lr: 0.001
  beta1: 0.9
  beta2: 0.999
  eps: 1.0e-08
seed: 0
total_steps: 96
max_episodes: null
solved:
  stop: false
  threshold: null
  window: 100
  smoothing: null
  start: 0.0
eval:
  episodes: 2
  every_steps: null
  max_episode_steps: 10000
log:
  every_steps: 48
  figures: false
checkpoint:
  every_seconds: 60.0
  max_time_share: 0.03
engine: eager
device: auto
precision: fp32
workers: null
