# @package _global_
defaults: [crossq/general, _self_]
algo: {gamma: 0.99, pessimism: 1}
optimizer: {critic_lr_scale: 2}
