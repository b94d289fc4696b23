algo:
  name: sac
  gamma: 0.99
  buffer_size: 40
  batch_size: 8
  warmup_steps: 16
  rollout_steps: 1
  gradient_steps: 1
  n_steps: 1
  tau: 0.005
  temperature: 1.0
  tune_temperature: true
  target_entropy: null
env:
  id: Pendulum-v1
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
  activation: tanh
  init: pytorch
  shared: false
  dueling: false
  _target_: earlier_code.Encoder
  kwargs: {}
optimizer:
  critic_lr: 0.001
  critic_lr_scale: 1.0
  schedule: constant
  max_grad_norm: null
  name: adamw
  lr: 0.001
  beta1: 0.9
  beta2: 0.999
  eps: 1.0e-08
  weight_decay: 0.01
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
