"""Users' modules and wide layers, whose graphs mix kernels with calls into torch's libraries."""

import numpy as np
import pytest
import torch
from support import plan, quick, started
from torch import nn

from rlrun.engine.compiler import find_compiler


class Layered(nn.Module):
    """Each kind of layer that the manual promises."""

    def __init__(self, obs_shape):
        super().__init__()
        self.table, self.embed = nn.Embedding(2, 8), nn.LazyLinear(8)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.norms = nn.Sequential(nn.LayerNorm(8), nn.GroupNorm(2, 4), nn.MaxPool1d(2))

    def forward(self, obs):
        tokens = self.table((obs > 0).long()) + self.embed(obs.unsqueeze(-1))
        return self.norms(self.attention(tokens, tokens, tokens)[0])


class Gated(nn.Linear):
    def __init__(self, obs_shape):
        super().__init__(obs_shape[0], 8)

    def forward(self, obs, action=None):
        return super().forward(obs) * (1 if action is None else action.exp())


OWN_CRITIC = ["network.norm=layer", "network.critic_hidden=[12,6]"]
WIDE = ["network.hidden=[160,160]", "algo.batch_size=32"]
CASES = {
    "layers": [*quick("a2c"), f"network._target_={__name__}.Layered"],
    "cnn": [*quick("ppo", "ImageObs"), "network=cnn", "network.shared=true"],
    "action": [*quick("sac"), f"network._target_={__name__}.Gated", *OWN_CRITIC],
    "wide": [*quick("td3"), *WIDE],
    "bf16": [*quick("sac"), *WIDE, "precision=bf16"],
}


def steps_taken(case, engine, members):
    """How far each of the last member's weights moves, which under SGD is its gradients' sum."""
    line = [*CASES[case], "optimizer=sgd", "optimizer.lr=0.01", f"engine={engine}"]
    with started(*(plan(*line, f"seed={seed}") for seed in range(2 - members, 2))) as routine:
        assert routine.runner.engine == engine
        state = routine.learner.state(members - 1)
        assert {buffer.dtype for buffer in routine.learner.learnt()} <= {torch.float32, torch.bool}
        weights = [view for name, view in state.items() if name.startswith("learner.weights.")]
        before = np.concatenate(weights)
        for _ in range(4):
            routine.advance()
            routine.take_episodes()
        return np.concatenate(weights) - before


def assert_same_steps(case, actual):
    expected = steps_taken(case, "eager", members=2)
    tolerance = 0.02 if case == "bf16" else 0.001
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("case", CASES)
def test_a_lone_member_learns_what_it_would_in_a_chunk(case):
    assert_same_steps(case, steps_taken(case, "eager", members=1))


@pytest.mark.slow
@pytest.mark.skipif(not find_compiler(), reason="needs a C++ compiler")
@pytest.mark.parametrize("case", CASES)
def test_compiled_equals_eager(case):
    assert_same_steps(case, steps_taken(case, "compiled", members=2))
