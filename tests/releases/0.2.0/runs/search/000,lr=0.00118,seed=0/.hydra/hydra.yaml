hydra:
  run:
    dir: ???
  sweep:
    dir: runs/search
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
  mode: null
  searchpath: []
  callbacks: {}
  output_subdir: .hydra
  overrides:
    hydra:
    - hydra.sweep.dir='runs/search'
    task:
    - preset=null
    - engine=eager
    - env.num_envs=2
    - total_steps=96
    - log.every_steps=48
    - eval.episodes=2
    - eval.every_steps=null
    - algo.rollout_steps=4
    - algo=a2c
    - env.max_episode_steps=10
    - network.hidden=[4]
    - workers=1
    - optimizer.lr=0.00118
    - seed=0
  job:
    name: rlrun
    chdir: null
    override_dirname: algo.rollout_steps=4,algo=a2c,engine=eager,env.max_episode_steps=10,env.num_envs=2,eval.episodes=2,eval.every_steps=null,log.every_steps=48,network.hidden=[4],optimizer.lr=0.00118,preset=null,seed=0,total_steps=96,workers=1
    id: ???
    num: ???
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
    output_dir: ./runs/search/000,lr=0.00118,seed=0
    choices:
      experiment: null
      optimizer: adam
      network: mlp
      env: cartpole
      algo: a2c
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
