"""Trainers and networks as users write them. `# rule N` marks each line that breaks one."""

import itertools
import logging
import random
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import nn

from rlrun.algos.a2c import A2C
from rlrun.algos.ppo import PPO
from rlrun.algos.td3 import TD3
from rlrun.models.network import Weights

CALLS = 0
SEEN = {"updates": 0}
TICKETS = (ticket for ticket in itertools.count())
TABLE = torch.tensor([0.5, 2.0])


class Shaping(A2C):
    """Learns from the reward that `shape` returns."""

    def update(self, batch):
        return super().update(replace(batch, reward=self.shape(batch.reward)))

    def shape(self, reward):
        return reward


class Plain(nn.Module):
    def __init__(self, obs_shape):
        super().__init__()
        self.layer = nn.Linear(obs_shape[0], 4)

    def forward(self, obs):
        return self.layer(obs)


class MeanOfAll(Shaping):
    def shape(self, reward):
        center = reward.mean()  # rule 1
        return reward - center


class RareAlarm(Shaping):
    def shape(self, reward):
        alarm = (reward > 1000).any()  # rule 1
        return torch.where(alarm, 0, reward)


class FirstMembersSetting(Shaping):
    def shape(self, reward):
        return reward * self.settings.gamma[0]  # rule 1


class SoftmaxDownMembers(Shaping):
    def shape(self, reward):
        doubled = 2 * reward
        return doubled.softmax(0)  # rule 1


class CountsMembers(Shaping):
    def shape(self, reward):
        return reward / len(reward)  # rule 1


class CrossedLoss(A2C):
    def descend(self, actor, critic):
        weighted = critic * self.settings.value_weight  # rule 1
        return super().descend(actor, weighted)


class FitsOneMember(Shaping):
    def shape(self, reward):
        return reward - reward.mean(-1)  # rule 1


class ScalarLoss(A2C):
    def descend(self, actor, critic):
        total = critic.sum()  # rule 1
        return super().descend(actor, total)


class ScalarMetric(A2C):
    def update(self, batch):
        mean = batch.reward.mean()  # rule 1
        return super().update(batch) | {"own/reward": mean}


class MixedMetric(A2C):
    def update(self, batch):
        share = batch.reward / batch.reward.abs().max()  # rule 1
        return super().update(batch) | {"own/share": share}


class MixedAct(A2C):
    def act(self, obs, noise):
        return super().act(obs - obs.mean(0), noise)  # rule 1


class MixedBestAction(A2C):
    def best_action(self, obs):
        return super().best_action(obs / obs.norm())  # rule 1


class MixedPrepare(PPO):
    def prepare(self, batch):
        return super().prepare(replace(batch, reward=batch.reward.roll(1, 0)))  # rule 1


class MixedDelayedUpdate(TD3):
    def delayed_update(self, batch, noise):
        obs = batch.obs / batch.obs.std()  # rule 1
        return super().delayed_update(replace(batch, obs=obs), noise)


class MixedInit(A2C):
    def __init__(self, settings, parts):
        super().__init__(settings, parts)
        self.horizon = nn.Buffer(settings.gamma / settings.gamma.max())  # rule 1


class NumberFromInit(Shaping):
    def __init__(self, settings, parts):
        super().__init__(settings, parts)
        self.gamma = float(settings.gamma[0])

    def shape(self, reward):
        return reward * self.gamma  # rule 1


class Counter(Shaping):
    calls = 0

    def shape(self, reward):
        self.calls += 1  # rule 2
        return reward if self.calls < 1000 else -reward


class ClassCounter(Shaping):
    calls = 0

    def shape(self, reward):
        ClassCounter.calls += 1  # rule 2
        return reward


class GlobalCounter(Shaping):
    def shape(self, reward):
        global CALLS
        CALLS += 1  # rule 2
        return reward


class GlobalDict(Shaping):
    def shape(self, reward):
        SEEN["updates"] += 1  # rule 2
        return reward


class History(Shaping):
    def shape(self, reward, past=[]):  # noqa: B006
        past.append(reward)  # rule 2
        return reward


class HiddenCounter(Shaping):
    def shape(self, reward):
        return reward * 0.99 ** next(TICKETS)  # rule 2


class Rebinding(Shaping):
    def __init__(self, settings, parts):
        super().__init__(settings, parts)
        self.total = nn.Buffer(torch.zeros(parts.members))

    def shape(self, reward):
        self.total = self.total + reward.sum(-1)  # rule 2
        return reward


class KeepsFirstBatch(Shaping):
    baseline = None

    def shape(self, reward):
        if self.baseline is None:
            self.baseline = reward.mean(-1, keepdim=True)  # rule 2
        return reward - self.baseline


class KeepsLastBatch(Shaping):
    last = 0

    def shape(self, reward):
        change = reward - self.last  # rule 2
        self.last = reward.clone()
        return change


class SharedBuffer(Shaping):
    def __init__(self, settings, parts):
        super().__init__(settings, parts)
        self.calls = nn.Buffer(torch.zeros(()), persistent=False)

    def shape(self, reward):
        self.calls.add_(1)  # rule 2
        return reward


class TensorInAList(Shaping):
    def __init__(self, settings, parts):
        super().__init__(settings, parts)
        self.totals = [torch.zeros(parts.members)]

    def shape(self, reward):
        self.totals[0].add_(reward.sum(-1))  # rule 2
        return reward


class Parameter(A2C):
    def __init__(self, settings, parts):
        super().__init__(settings, parts)
        self.gain = nn.Parameter(torch.ones(parts.members))  # rule 2


class CountingNetwork(Plain):
    calls = 0

    def forward(self, obs):
        self.calls += 1  # rule 2
        return self.layer(obs)


class Item(Shaping):
    def shape(self, reward):
        return reward / reward.std().item()  # rule 3


class ToNumpy(Shaping):
    def shape(self, reward):
        return torch.from_numpy(np.sign(reward.numpy()))  # rule 3


class ToList(Shaping):
    def shape(self, reward):
        return torch.tensor(reward.tolist())  # rule 3


class Branch(Shaping):
    def shape(self, reward):
        if self.clock.steps > 50:  # rule 3
            return -reward
        return reward


class Mask(Shaping):
    def shape(self, reward):
        return reward + len(reward[reward > 0])  # rule 3


class BranchingNetwork(Plain):
    def forward(self, obs):
        return self.layer(obs if obs.sum() > 0 else -obs)  # rule 3


class TorchNoise(Shaping):
    def shape(self, reward):
        return reward + torch.randn_like(reward)  # rule 4


class NumpyNoise(Shaping):
    def shape(self, reward):
        return reward + np.random.normal()  # rule 4


class RareCoin(Shaping):
    def shape(self, reward):
        return -reward if random.random() < 1e-9 else reward  # rule 4


class OwnGenerator(Shaping):
    rng = np.random.default_rng(0)

    def shape(self, reward):
        return reward + self.rng.normal()  # rule 4


class RandomInit(A2C):
    def __init__(self, settings, parts):
        super().__init__(settings, parts)
        self.features = Weights(torch.randn(parts.members, 3))  # rule 4


class UnseededNetwork(Plain):
    def __init__(self, obs_shape):
        super().__init__(obs_shape)
        self.gain = nn.Parameter(torch.tensor(random.Random().random()))  # rule 4


class NoisyNetwork(Plain):
    def forward(self, obs):
        return self.layer(obs + torch.rand(4))  # rule 4


class NumpyNoisyNetwork(Plain):
    def forward(self, obs):
        return self.layer(obs + np.random.rand())  # rule 4


@cache
def ramp(length):
    return torch.linspace(0.5, 1, length)


class LawfulConstants(Shaping):
    horizon = per_sample = None

    def shape(self, reward):
        if self.horizon is None:
            self.horizon = 1 / (1.01 - self.settings.gamma)
            self.per_sample = self.settings.gamma.expand_as(reward)
        half = float(torch.tensor(0.25).sqrt())
        return reward * self.per_sample / self.horizon * ramp(reward.shape[1]) * TABLE[1] * half


class LawfulDebugging(Shaping):
    def shape(self, reward):
        print(reward, f"{reward.mean():.2f}", reward.max().item())
        logging.getLogger(__name__).debug("shaping %s", reward.shape)
        self.last_reward = reward
        return reward


class LawfulTorch(A2C):
    def update(self, batch):
        taken = nn.functional.one_hot(batch.action[..., 0].long(), 2).float()
        density = torch.distributions.Normal(batch.reward, 1.0).log_prob(taken[..., 0])
        by_member = torch.stack([row - row.mean() for row in density])
        return super().update(replace(batch, reward=by_member))


class LawfulState(Shaping):
    def __init__(self, settings, parts):
        super().__init__(settings, parts)
        drawn = [torch.randn(1, generator=generator) for generator in parts.generators]
        self.baseline = nn.Buffer(torch.stack(drawn))
        self.offset = random.random() + np.random.rand() + float(torch.rand(()))

    def shape(self, reward):
        self.baseline += 0.1 * (reward.mean(-1, keepdim=True) - self.baseline)
        return reward - self.baseline + self.offset


class LawfulRandomNetwork(Plain):
    def __init__(self, obs_shape):
        super().__init__(obs_shape)
        self.gain = nn.Parameter(torch.tensor([np.random.rand(), random.random()] * 2))

    def forward(self, obs):
        return self.layer(obs) * self.gain


class LawfulAttentionNetwork(Plain):
    def forward(self, obs):
        tokens = self.layer(obs).unsqueeze(-1).expand(-1, -1, 2)
        return nn.functional.scaled_dot_product_attention(tokens, tokens, tokens)


class ExitsInUpdate(Shaping):
    def shape(self, reward):
        sys.exit()


class ExitsInInit(A2C):
    def __init__(self, settings, parts):
        sys.exit(0)


class ExitsInNetwork(Plain):
    def forward(self, obs):
        sys.exit(0)
