# @package _global_
defaults: [stream_ac/general, _self_]
total_steps: 700_000
