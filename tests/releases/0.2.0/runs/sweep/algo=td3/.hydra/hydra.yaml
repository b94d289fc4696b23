hydra:
  run:
    dir: ???
  sweep:
    dir: format_1
    subdir: ???
  launcher:
    _target_: hydra_plugins.rlrun_fused.FusedLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  hydra_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  mode: MULTIRUN
  searchpath: []
  callbacks: {}
  output_subdir: .hydra
  overrides:
    hydra:
    - hydra.sweep.dir='format_1'
    task:
    - algo=td3
    - preset=null
    - network.hidden=[4]
    - env.num_envs=2
    - env.max_episode_steps=10
    - env.normalize_obs=true
    - env.normalize_reward=true
    - total_steps=96
    - log.every_steps=48
    - eval.episodes=2
    - eval.every_steps=null
    - engine=eager
    - algo.rollout_steps=4
    - algo.batch_size=8
    - algo.warmup_steps=16
    - algo.buffer_size=200
  job:
    name: rlrun
    chdir: null
    override_dirname: algo.batch_size=8,algo.buffer_size=200,algo.rollout_steps=4,algo.warmup_steps=16,algo=td3,engine=eager,env.max_episode_steps=10,env.normalize_obs=true,env.normalize_reward=true,env.num_envs=2,eval.episodes=2,eval.every_steps=null,log.every_steps=48,network.hidden=[4],preset=null,total_steps=96
    id: '9'
    num: 9
    config_name: config
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: .
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: conf
      schema: file
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: ./format_1/algo=td3
    choices:
      experiment: null
      optimizer: adam
      network: mlp
      env: pendulum
      algo: td3
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: none
      hydra/hydra_help: default
      hydra/help: null
      hydra/sweeper: basic
      hydra/launcher: fused
      hydra/output: named
      preset: null
  verbose: false
