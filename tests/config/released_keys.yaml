# The keys of each file in conf/ at release 0.2.0. A new algo or optimizer is added here with its
# first keys. Any other new key belongs in rlrun/config/migration.py.
config: seed total_steps max_episodes env.id env.kwargs env.num_envs env.wrappers env.max_episode_steps
  env.randomize env.normalize_obs env.normalize_reward env.reward_scale env.backend network.hidden
  network.activation network.init network.shared network.dueling network._target_ network.kwargs optimizer.critic_lr
  optimizer.critic_lr_scale optimizer.schedule optimizer.max_grad_norm solved.stop solved.threshold
  solved.window solved.smoothing solved.start eval.episodes eval.every_steps eval.max_episode_steps
  log.every_steps log.figures checkpoint.every_seconds checkpoint.max_time_share engine device precision
  workers
algo/a2c: name gamma gae_lambda rollout_steps standardize entropy_weight value_weight variance initial_std
  bounded_mean
algo/a3c: name gamma workers gae_lambda rollout_steps entropy_weight value_weight variance initial_std
  bounded_mean
algo/actor_critic: name gamma entropy_weight value_weight variance initial_std bounded_mean
algo/crossq: name gamma buffer_size batch_size warmup_steps rollout_steps gradient_steps n_steps
  max_drift tau pessimism policy_delay temperature target_entropy noise_hold_steps
algo/ddpg: name gamma buffer_size batch_size warmup_steps rollout_steps gradient_steps n_steps tau
  noise noise_std ou_theta perturb_every_updates
algo/dqn: name gamma buffer_size batch_size warmup_steps rollout_steps gradient_steps n_steps double
  target_every_updates final_epsilon exploration_fraction huber_threshold
algo/mc_actor_critic: name gamma standardize bootstrap reduction entropy_weight value_weight variance
  initial_std bounded_mean
algo/ppo: name gamma gae_lambda rollout_steps epochs batch_size clip_range standardize entropy_weight
  value_weight variance initial_std bounded_mean
algo/reinforce: name gamma standardize bootstrap reduction entropy_weight value_weight variance initial_std
  bounded_mean
algo/sac: name gamma buffer_size batch_size warmup_steps rollout_steps gradient_steps n_steps tau
  temperature tune_temperature target_entropy
algo/stream_ac: name gamma trace_lambda entropy_weight value_weight variance initial_std bounded_mean
algo/td3: name gamma buffer_size batch_size warmup_steps rollout_steps gradient_steps n_steps tau
  policy_delay target_noise_std target_noise_clip noise noise_std ou_theta
optimizer/adam: name lr beta1 beta2 eps
optimizer/adamax: name lr beta1 beta2 eps
optimizer/adamw: name lr beta1 beta2 eps weight_decay
optimizer/rmsprop: name lr alpha eps
optimizer/sgd: name lr momentum
