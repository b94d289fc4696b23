"""`rlrun export`, checked in onnxruntime."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from onnxruntime.datasets import get_example
from policy_support import contents, saved

from rlrun import Refusal, load_policy
from rlrun.cli.main import dispatch
from rlrun.models.network import Network
from rlrun.policies.batched import batch
from rlrun.policies.onnx_file import export
from rlrun.registry import TRAINERS

NORMALIZED = "env.normalize_obs=true"
NESTED = "env.id=policy_support:Nested-v0"
GATED = "network._target_=gated.Gated"
STREAMING = ("network.activation=leaky_relu", "network.init=sparse")
STREAMING += ("network.norm=layer", "network.affine=false")
# An export takes a second, so each algorithm brings other networks and spaces along.
# algo: (probe, continuous, overrides)
CASES = {
    "reinforce": ("ShiftedDiscrete", False, ["network=tabular", "network.hidden=[]"]),
    "mc_actor_critic": (None, True, ["network=shared", NORMALIZED]),
    "actor_critic": ("MultiDiscreteObs", True, ["network.hidden=[]"]),
    "stream_ac": (None, True, [*STREAMING, "network.hidden=[32]", NORMALIZED]),
    "a2c": ("MultiDiscreteAction", False, ["network.critic_hidden=[3]"]),
    "a3c": ("MultiBinaryAction", False, []),
    "ppo": ("ImageObs", True, ["network=cnn"]),
    "dqn": (None, False, ["network=dueling", "network.norm=layer", NORMALIZED]),
    "ddpg": ("OffCentre", False, ["precision=bf16", "network.hidden=[32,32]"]),
    "td3": ("Bandit", False, [NESTED, "env.kwargs.dtype=int32", GATED]),
    "crossq": ("OffCentre", False, ["network.norm=layer", "network.activation=relu", NORMALIZED]),
    "sac": ("Bandit", False, [NESTED, "env.kwargs.dtype=float64", NORMALIZED]),
}


@pytest.fixture(scope="module")
def stacked(tmp_path_factory):
    wrapper = "{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:2}"
    folder = tmp_path_factory.mktemp("stacked")
    return saved(folder, "td3", NORMALIZED, f"env.wrappers=[{wrapper}]")


def assert_same_actions(file, policy):
    """On batches of other sizes than the export saw. Returns the names of the inputs."""
    session = onnxruntime.InferenceSession(file.read_bytes())  # so nothing beside it is read
    names = [each.name for each in session.get_inputs()]
    space, action_space = policy.spec.observation_space, policy.spec.action_space
    space.seed(1)
    for size in (1, 50):
        observations = [space.sample() for _ in range(size)]
        (actions,) = session.run(["action"], batch(observations, space))
        expected = np.array([policy(obs) for obs in observations])
        np.testing.assert_allclose(actions, expected, rtol=0, atol=1e-5, strict=True)
        assert all(action_space.contains(action) for action in actions)
    assert len(np.unique(actions, axis=0)) > 1
    return names


@pytest.mark.parametrize(
    "algo",
    [
        a if a in ("ppo", "dqn", "sac") else pytest.param(a, marks=pytest.mark.slow)
        for a in TRAINERS
    ],
)
def test_an_export_acts_as_the_policy_does(algo, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    probe, continuous, changes = CASES.get(algo, (None, None, [NORMALIZED]))
    policy = load_policy(
        saved(tmp_path / "run", algo, *changes, probe=probe, continuous=continuous)
    )
    # So short a training leaves a policy that hardly looks at its observation.
    generator = torch.Generator().manual_seed(0)
    for network in policy.learner.modules():
        if isinstance(network, Network):
            spread = 0.1 if policy.spec.is_image else 0.7
            network.weights.detach().normal_(0, spread, generator=generator)

    assert export(policy, tmp_path / "policy.onnx") <= 1e-5
    names = assert_same_actions(tmp_path / "policy.onnx", policy)
    nested = ["obs.pose", "obs.rest.0", "obs.rest.1", "obs.rest.2", "obs.rest.3"]
    assert names == (nested if NESTED in changes else ["obs"])


def test_the_command_writes_one_file_quietly_and_replaces_an_earlier_one(rlrun, stacked, tmp_path):
    file, before = tmp_path / "my policy.onnx", contents(stacked.folder)
    shutil.copy(get_example("sigmoid.onnx"), file)
    done = rlrun("export", stacked.folder, "--out", file.name, "--best")
    assert (done.returncode, done.stderr) == (0, "")
    policy, _, inputs, outputs, _, wrappers = done.stdout.splitlines()
    assert policy.endswith("td3, best, from step 96")
    assert inputs.endswith("obs: float32 [batch, 2, 3]")
    assert outputs.endswith("action: float32 [batch, 1]")
    assert "FrameStackObservation" in wrappers
    assert list(tmp_path.iterdir()) == [file]
    assert b"learner.py" not in file.read_bytes()
    assert contents(stacked.folder) == before
    assert_same_actions(file, load_policy(stacked, best=True))


@pytest.mark.parametrize("name", ["notes.onnx", "summary.json", "."])
def test_what_is_not_an_export_is_never_replaced(stacked, tmp_path, name):
    if name != ".":
        (tmp_path / name).write_text('{"a year": "of work"}')
    before = contents(tmp_path)
    with pytest.raises(Refusal, match=r"is not an ONNX file|is a folder"):
        dispatch(["export", str(stacked.folder), "--out", str(tmp_path / name)])
    assert contents(tmp_path) == before


def test_a_policy_that_cannot_be_traced_is_refused_quietly(stacked, tmp_path, capfd):
    policy = load_policy(stacked)
    policy.learner.trainer.best_action = lambda obs: (
        obs[..., :1] if obs.sum() > 0 else obs[..., -1:]
    )
    capfd.readouterr()
    with pytest.raises(Refusal, match="no working ONNX form"):
        export(policy, tmp_path / "policy.onnx")
    assert capfd.readouterr() == ("", "")
    assert not any(tmp_path.iterdir())


def test_a_missing_extra_names_its_install_command(stacked, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(Refusal, match=r'pip install -e "\.\[onnx\]"'):
        dispatch(["export", str(stacked.folder), "--out", str(tmp_path / "policy.onnx")])
