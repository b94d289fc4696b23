"""Stable-Baselines3."""

import pkgutil
from functools import partial
from typing import Any

import stable_baselines3
import torch
from gymnasium import Space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from torch import Tensor, nn

from peers.baselines import train
from peers.protocol import Work, serve

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}


class Features(BaseFeaturesExtractor):
    """The very module that rlrun puts before its hidden layers, or else a shared trunk."""

    def __init__(self, space: Space, work: Work) -> None:
        if work.encoder:
            module = pkgutil.resolve_name(work.encoder)(space.shape, **work.encoder_kwargs)
        else:
            layers = create_mlp(space.shape[0], 0, work.hidden, ACTIVATIONS[work.activation])
            module = nn.Sequential(*layers)
        super().__init__(space, module(torch.zeros(1, *space.shape)).numel())
        self.module, self.has_pixels = module, space.dtype == "uint8"

    def forward(self, obs: Tensor) -> Tensor:
        return self.module(obs / 255 if self.has_pixels else obs).flatten(1)


def policy(work: Work) -> dict[str, Any]:
    shared = work.network == "shared"
    named = {
        "net_arch": [] if shared else work.hidden,
        "activation_fn": ACTIVATIONS[work.activation],
    }
    if work.encoder or shared:
        named |= {"features_extractor_class": Features, "features_extractor_kwargs": {"work": work}}
        if work.algo != "dqn":
            named["share_features_extractor"] = shared
    return named


if __name__ == "__main__":
    serve(partial(train, stable_baselines3, policy))
