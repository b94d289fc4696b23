# @package _global_
defaults: [crossq/general, _self_]
total_steps: 10_000
algo: {gamma: 0.98, warmup_steps: 1000, tau: 0.05, pessimism: 0.25}
eval: {every_steps: 2500}
