# @package _global_
defaults: [stream_ac/general, _self_]
total_steps: 100_000
eval: {every_steps: 25_000}
