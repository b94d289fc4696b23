"""What a checkpoint calls the learner's arrays, and how those of format 1 are found."""

import inspect
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from algo_support import REPLAYING
from support import plan, quick

from rlrun import load_policy
from rlrun.records.checkpoint import LATEST, Checkpoint
from rlrun.training.learner import Learner

HERE = Path(__file__).parent
# Runs of release 0.2.0. values.json has the value and the bootstrap that it gave an observation.
RELEASE = HERE.parent / "releases/0.2.0"
VARIANTS = RELEASE / "variants"
VALUES = json.loads((VARIANTS / "values.json").read_text())

TWO = "actor_optimizer critic_optimizer"
TARGETS = "actor critic target_actor target_critic"
# Stored checkpoints have these names: to change one takes a new format and a migration.
# line: (weights, optimizers, the trainer's further buffers)
NAMES = {
    "ppo": ("actor critic", TWO, ""),
    "a2c network=shared": ("actor", "actor_optimizer", ""),
    "stream_ac": ("actor critic", TWO, "actor_trace critic_trace continues"),
    "dqn": ("critic target_critic", "critic_optimizer", ""),
    "ddpg": (TARGETS, TWO, "action_noise.last"),
    "ddpg algo.noise=parameter": (f"{TARGETS} perturbed_actor", TWO, "weight_std"),
    "td3": (TARGETS, TWO, "action_noise.last"),
    "sac": ("actor critic target_critic log_alpha", f"{TWO} alpha_optimizer", ""),
    "crossq": (
        "actor critic critic.statistics.norm0 target_critic target_critic.statistics.norm0"
        " log_alpha",
        f"{TWO} alpha_optimizer",
        "held_noise.held target_range can_terminate",
    ),
}
STATISTICS = {
    "adam": "mean mean_bias square square_bias",
    "adamax": "total count peak",
    "adamw": "mean mean_bias square square_bias",
    "rmsprop": "square",
    "sgd": "velocity",
}


def learner_of(line):
    algo, *more = line.split()
    job = plan(*quick(algo), *more)
    return Learner([job.settings], job.spec)


def names(line):
    return {group: set(buffers) for group, buffers in learner_of(line).state_groups().items()}


def pairs(first, second):
    return {f"{one}.{other}" for one in first.split() for other in second.split()}


@pytest.mark.parametrize("line", NAMES)
def test_the_names_in_each_group(line):
    weights, optimizers, further = NAMES[line]
    assert names(f"{line} env.normalize_obs=true env.normalize_reward=true") == {
        "weights": set(weights.split()),
        "optimizers": pairs(optimizers, STATISTICS["adam"]),
        "normalization": pairs("obs return", "count mean square_sum center scale"),
        "clock": {"steps", "steps_before_rollout", "episode_steps"},
        "trainer": set(further.split()),
    }


@pytest.mark.parametrize("optimizer", STATISTICS)
def test_an_optimizer_keeps_its_statistics_and_a3cs_master_weights(optimizer):
    expected = pairs(TWO, f"{STATISTICS[optimizer]} weights")
    assert names(f"a3c optimizer={optimizer}")["optimizers"] == expected


def test_no_buffer_of_the_learner_is_left_out():
    learner = learner_of("a3c env.normalize_obs=true env.normalize_reward=true")
    saved = [id(b) for group in learner.state_groups().values() for b in group.values()]
    assert sorted(saved) == sorted(set(map(id, learner.state_dict(keep_vars=True).values())))


@pytest.mark.parametrize("line", [line for line in NAMES if line.split()[0] in REPLAYING])
def test_renamed_attributes_keep_their_names(line, tmp_path, monkeypatch):
    """All that the trainer holds, but for the two optimizers that the contract names."""
    trainer = learner_of(line).trainer
    held = {path.partition(".")[0] for path in trainer.state_dict()} - {"clock", *TWO.split()}
    source = inspect.getsource(inspect.getmodule(trainer))
    renamed = re.sub(rf"self\.({'|'.join(held)})\b", r"self.new_\1", source)
    (tmp_path / "renamed.py").write_text(renamed)
    monkeypatch.syspath_prepend(tmp_path)
    copy = f"{line} algo._target_=renamed.{type(trainer).__name__}"
    try:
        assert hasattr(learner_of(copy).trainer, "new_critic")
        assert names(copy) == names(line)
    finally:
        del sys.modules["renamed"]


@pytest.mark.parametrize(
    "run",
    [*(VARIANTS / name for name in VALUES), *sorted(RELEASE.glob("runs/sweep/algo=*"))],
    ids=lambda run: run.name,
)
def test_each_array_of_format_1_comes_back_once(run, monkeypatch):
    monkeypatch.syspath_prepend(HERE.parents[1] / "examples")
    learner, saved = load_policy(run).learner, Checkpoint.open(run / LATEST)
    stored = saved.arrays("learner.")
    loaded = {saved.stored_name(name): array for name, array in learner.state(0).items()}
    assert len(loaded) == len(learner.state(0))
    assert loaded.keys() >= {name for name in stored if "pixels" not in name}
    np.testing.assert_equal(loaded, {name: stored[name] for name in loaded})

    if run.name in VALUES:
        obs = torch.linspace(-1, 1, learner.obs_size)
        if run.name == "cnn":
            obs = (torch.arange(learner.obs_size) % 3 * 100).to(torch.uint8)
        appraisal = learner.trainer.appraise(learner.observe(obs.view(1, 1, -1)))
        values = [appraisal.value.item(), appraisal.bootstrap.item()]
        assert values == pytest.approx(VALUES[run.name], abs=1e-5)
