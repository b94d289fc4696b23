hydra:
  run:
    dir: runs/own_code
  sweep:
    dir: ???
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
  mode: RUN
  searchpath: []
  callbacks: {}
  output_subdir: .hydra
  overrides:
    hydra:
    - hydra.run.dir='runs/own_code'
    task:
    - preset=null
    - engine=eager
    - env.num_envs=2
    - total_steps=96
    - log.every_steps=48
    - eval.episodes=2
    - eval.every_steps=null
    - algo.rollout_steps=4
    - algo=expected_sarsa
    - env=cartpole
    - env.max_episode_steps=10
    - network._target_=residual.Residual
    - network.kwargs.width=4
    - network.hidden=[]
  job:
    name: rlrun
    chdir: null
    override_dirname: algo.rollout_steps=4,algo=expected_sarsa,engine=eager,env.max_episode_steps=10,env.num_envs=2,env=cartpole,eval.episodes=2,eval.every_steps=null,log.every_steps=48,network._target_=residual.Residual,network.hidden=[],network.kwargs.width=4,preset=null,total_steps=96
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
    - path: my_conf
      schema: file
      provider: config-dir
    - path: ''
      schema: structured
      provider: schema
    output_dir: ./runs/own_code
    choices:
      experiment: null
      optimizer: adam
      network: mlp
      env: cartpole
      algo: expected_sarsa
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
