# Precedence, low to high: this file and the groups, the preset, the experiment, what you type.
defaults:
  - _self_
  - algo: a2c
  - env: cartpole
  - network: mlp
  - optimizer: adam
  - preset: null
  - experiment: null

seed: 0                    # every random stream of the run derives from it
total_steps: 200_000       # env steps over all envs; the run stops at the next update boundary
max_episodes: null         # stop earlier, after this many training episodes

env:
  id: ???                  # any Gymnasium id, also my_module:MyEnv-v0
  kwargs: {}               # passed to gymnasium.make
  num_envs: 1              # copies stepped side by side
  wrappers: []             # e.g. [{_target_: gymnasium.wrappers.FrameStackObservation, stack_size: 4}]
  max_episode_steps: null  # null keeps the env's own time limit
  randomize: {}            # kwarg: [low, high], drawn once for each copy
  normalize_obs: false     # standardise observations by running statistics
  normalize_reward: false  # divide rewards by the running deviation of the discounted return
  reward_scale: 1.0        # multiplies the rewards that the trainer sees; logs stay raw
  backend: auto            # auto, gymnasium (its own code, in process) or async (subprocesses)

network:
  hidden: [64, 64]         # widths of the hidden layers
  critic_hidden: null      # a critic's own widths; null follows hidden
  activation: tanh         # tanh, relu or leaky_relu
  norm: none               # none, or layer: normalise each hidden layer before its activation
  affine: true             # a normalisation learns a gain and a bias for each unit
  init: pytorch            # pytorch (nn.Linear's), orthogonal, sparse (90% zeros), or table (zeros, no biases)
  shared: false            # one trunk for actor and critic
  dueling: false           # DQN only: Q = V + A - mean(A)
  _target_: null           # an nn.Module placed before the hidden layers
  kwargs: {}               # passed to that module

optimizer:
  critic_lr: null          # null follows lr, times critic_lr_scale
  critic_lr_scale: 1.0     # lets a sweep over lr move both rates
  schedule: constant       # constant, linear or cosine; the last two reach 0 at total_steps
  max_grad_norm: null      # clip each network's gradient to this norm

solved:
  stop: false              # stop once solved; solved_at_step is recorded either way
  threshold: null          # null takes the env's own
  window: 100              # training episodes in the running mean
  smoothing: null          # if set, use mean = smoothing * mean + (1 - smoothing) * return instead
  start: 0.0               # that smoothed mean's first value

eval:
  episodes: 10             # of the deterministic policy, on separate envs and seeds; 0 turns evaluation off
  every_steps: 50_000      # null for the final evaluation only
  max_episode_steps: 10_000  # cuts evaluation episodes of an env that has no time limit

log:
  every_steps: 1000        # a logged point pools all samples since the previous one
  figures: false           # the closing summary lists returns, first TD deltas and gradient norm

checkpoint:
  every_seconds: 60.0      # also when a run finishes or is interrupted
  max_time_share: 0.03     # wait longer if saving would take more than this share of the time

engine: auto               # auto, eager or compiled
device: auto               # auto, cpu or cuda
precision: fp32            # fp32, or bf16 for the matrix products
workers: null              # processes for a sweep; null uses every available core
