# @package _global_
defaults: [crossq/general, _self_]
algo: {gamma: 0.99, target_entropy: -1, noise_hold_steps: [1]}
