algo:
  name: dqn
  gamma: 0.99
  buffer_size: 40
  batch_size: 8
  warmup_steps: 16
  rollout_steps: 4
  gradient_steps: 1
  n_steps: 1
  double: true
  target_every_updates: 250
  final_epsilon: 0.05
  exploration_fraction: 0.2
  huber_threshold: 1.0
env:
  id: CartPole-v1
  kwargs: {}
  num_envs: 2
  wrappers: []
  max_episode_steps: 10
  randomize: {}
  normalize_obs: false
  normalize_reward: false
  reward_scale: 1.0
  backend: auto
network:
  hidden:
  - 4
  activation: relu
  init: pytorch
  shared: false
  dueling: true
  _target_: null
  kwargs: {}
optimizer:
  critic_lr: 0.01
  critic_lr_scale: 1.0
  schedule: constant
  max_grad_norm: null
  name: sgd
  lr: 0.01
  momentum: 0.5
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
  episodes: 1
  every_steps: null
  max_episode_steps: 10000
log:
  every_steps: 1000
  figures: false
checkpoint:
  every_seconds: 60.0
  max_time_share: 0.03
engine: eager
device: cpu
precision: fp32
workers: null
