hydra:
  run:
    dir: runs/wrapped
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
    - hydra.run.dir='runs/wrapped'
    task:
    - preset=null
    - engine=eager
    - env.num_envs=2
    - total_steps=96
    - log.every_steps=48
    - eval.episodes=2
    - eval.every_steps=null
    - algo.rollout_steps=4
    - algo=sac
    - algo.warmup_steps=16
    - algo.batch_size=8
    - algo.buffer_size=200
    - env=pendulum
    - env.backend=gymnasium
    - env.max_episode_steps=10
    - env.wrappers=[{_target_:gymnasium.wrappers.NormalizeObservation}]
    - network._target_=residual.Residual
    - network.kwargs.width=4
    - network.hidden=[4]
  job:
    name: rlrun
    chdir: null
    override_dirname: algo.batch_size=8,algo.buffer_size=200,algo.rollout_steps=4,algo.warmup_steps=16,algo=sac,engine=eager,env.backend=gymnasium,env.max_episode_steps=10,env.num_envs=2,env.wrappers=[{_target_:gymnasium.wrappers.NormalizeObservation}],env=pendulum,eval.episodes=2,eval.every_steps=null,log.every_steps=48,network._target_=residual.Residual,network.hidden=[4],network.kwargs.width=4,preset=null,total_steps=96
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
    output_dir: ./runs/wrapped
    choices:
      experiment: null
      optimizer: adam
      network: mlp
      env: pendulum
      algo: sac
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
