# @package _global_
defaults: [crossq/general, _self_]
algo: {pessimism: 1, target_entropy: 0}  # with less of both, it can settle for hovering
