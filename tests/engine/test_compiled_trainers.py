"""Every registered trainer on the compiled engine. Each algorithm's graphs are built once."""

import math
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pytest
from interruptions import train_until
from kills import results
from support import FUSED, chunk_of, plan, quick, started, where_used

from rlrun.engine import builders
from rlrun.engine.compiler import find_compiler
from rlrun.registry import TRAINERS
from rlrun.training import engines
from rlrun.training.starting import start_routine

pytestmark = pytest.mark.skipif(not find_compiler(), reason="needs a C++ compiler")

# Between them, the algorithms also cover every optimizer, network and kind of action.
VARIETY = {
    "actor_critic": ["optimizer=sgd", "optimizer.momentum=0.5", "optimizer.lr=0.003"],
    "stream_ac": [
        *("env=pendulum", "optimizer=adamax", "optimizer.eps=0.01"),
        *("network.activation=leaky_relu", "network.norm=layer", "network.affine=false"),
    ],
    "a2c": ["env=pendulum", "network.shared=true", "optimizer=rmsprop", "optimizer.eps=0.01"],
    "ppo": ["optimizer=adamw", "optimizer.eps=0.001", "algo.rollout_steps=7"],
    "dqn": ["network.dueling=true", "algo.n_steps=3", "optimizer.eps=0.001"],
    "ddpg": ["algo.noise=ou", "network.activation=relu", "optimizer.eps=0.001"],
}
ROUNDS = 8


@pytest.fixture(autouse=True)
def as_in_the_command(monkeypatch):
    """Built-in runs then find their graphs without tracing, by the keys that are tested here."""
    monkeypatch.setattr(engines, "is_plain_command", lambda: True)


@pytest.fixture(scope="module", autouse=True)
def built_together(request):
    """The graphs of all the selected algorithms, from one process. A build for each would spend
    most of its time on importing Inductor and on reading torch's headers."""
    selected = [item for item in request.session.items if item.path == request.path]
    with patch.object(engines, "build_missing", side_effect=builders.Stopped) as asked:
        for algo in dict.fromkeys(item.callspec.params["algo"] for item in selected):
            with suppress(builders.Stopped):
                start_routine(chunk_of(plans(algo, "compiled")), print)
    orders = {key: order for call in asked.call_args_list for key, order in call.args[0].items()}
    with patch.object(builders, "available_cores", return_value=1):
        builders.build_missing(orders, print, lambda: False)


def overrides(algo, engine):
    return [
        *quick(algo),
        *("network.hidden=[16,12]", "env.normalize_obs=true", "env.normalize_reward=true"),
        *("optimizer.schedule=cosine", "optimizer.max_grad_norm=0.5", f"engine={engine}"),
        *where_used(algo, workers=1),
        *VARIETY.get(algo, ["optimizer.eps=0.001"]),
    ]


def plans(algo, engine, *changes):
    """Two members, of which the changes apply to the last; for A3C, that one alone."""
    last = plan(*overrides(algo, engine), "seed=1", *changes)
    return [plan(*overrides(algo, engine)), last] if algo in FUSED else [last]


def state_after(members, slot=-1, prepare=lambda routine: None):
    """Weights, optimizer state and pooled metrics after a few rounds."""
    with started(*members) as routine:
        prepare(routine)
        for _ in range(ROUNDS):
            routine.advance()
            routine.take_episodes()
        state = routine.state(slot % len(members))
        return {name: array.copy() for name, array in state.items() if "buckets" not in name}


def assert_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=2e-3, atol=2e-4, err_msg=name)


def is_equal(first, second):
    return all(first[name].tobytes() == second[name].tobytes() for name in first)


def scalar_changes(algo):
    """Another value for every number that members may differ in."""
    job = plans(algo, "eager")[-1]
    idle = ("optimizer.critic_lr_scale", "algo.target_entropy")
    with started(job) as routine:
        idle += tuple(routine.learner.trainer.idle_settings())
    if job.settings.network.shared:
        idle += ("optimizer.critic_lr",)
    for key, value in job.resolved.values.items():
        learning = key.startswith(("algo.", "optimizer.", "env.reward_scale"))
        if learning and isinstance(value, float) and key not in idle:
            yield f"{key}={value / 4 or 0.1}"
    yield from ("seed=5", "optimizer.max_grad_norm=null")


@pytest.mark.parametrize("algo", TRAINERS)
class TestEachAlgorithm:
    def test_compiled_equals_eager_and_no_changed_number_is_missed(self, algo, capsys):
        assert start_routine(chunk_of(plans(algo, "compiled")), print)[1] == "compiled"
        capsys.readouterr()
        base = {engine: state_after(plans(algo, engine)) for engine in ("eager", "compiled")}
        assert_close(base["compiled"], base["eager"])
        assert base["eager"]["pool.grad_norm/critic"][0] >= 4  # updates were made

        for change in scalar_changes(algo):
            eager, compiled = (state_after(plans(algo, e, change)) for e in ("eager", "compiled"))
            assert_close(compiled, eager)
            assert is_equal(compiled, base["compiled"]) == is_equal(eager, base["eager"]), change
        assert capsys.readouterr().out == ""  # neither compiled again nor fell back

    def test_every_other_setting_changes_the_key(self, algo):
        def keys(*changes):
            job = plan(*overrides(algo, "compiled"), *changes)
            single = engines.single_routine(job.settings, job.spec)
            return set(engines.source_keys(job.settings, job.spec, single).values())

        job = plans(algo, "compiled")[-1]
        others = {"reduction": "sum", "variance": "state", "noise": "gaussian", "target_entropy": 3}
        others |= {"noise_hold_steps": "[1,3]", "pessimism": 0.5}
        others |= {"noise": "ou"} if algo == "td3" else {}
        changes = [
            *("network.hidden=[16,13]", "network.init=orthogonal", "precision=bf16"),
            *("optimizer.schedule=linear", "env.normalize_obs=false", "env.normalize_reward=false"),
            *("env.num_envs=3", f"network.activation={'tanh' if algo == 'ddpg' else 'relu'}"),
        ]
        with started(plans(algo, "eager")[-1]) as routine:
            idle = routine.learner.trainer.idle_settings()
        for name, value in job.settings.algo.fixed.items():
            if f"algo.{name}" not in idle and name != "target_kl":  # that is in no graph
                other = not value if isinstance(value, bool) else others.get(name) or value + 1
                changes.append(f"algo.{name}={other}")
        base = keys()
        assert base
        assert keys("total_steps=5000", "optimizer.lr=0.1", "seed=9") == base
        for change in changes:
            assert keys(change).isdisjoint(base), change


@pytest.mark.parametrize("algo", FUSED)
def test_a_compiled_member_ignores_its_neighbour(algo):
    def poison(routine):
        for name, view in routine.learner.state(1).items():
            if name.startswith("learner.weights."):
                view[...] = math.nan

    members = plans(algo, "compiled")
    alone = state_after(members, slot=0)
    assert is_equal(state_after(plans(algo, "compiled", "seed=7", "algo.gamma=0.5"), 0), alone)
    assert is_equal(state_after(members, 0, poison), alone)
    assert is_equal(state_after(members[:1]), alone)  # nor does it matter that there is one


@pytest.mark.parametrize("algo", FUSED)
def test_a_compiled_chunk_resumes_exactly(algo, tmp_path):
    members = plans(algo, "compiled")
    summaries, _ = train_until(tmp_path / "whole", members)
    assert {(s.status, s.engine) for s in summaries} == {("finished", "compiled")}
    stopped, _ = train_until(tmp_path / "parts", members, step=50)
    assert {summary.status for summary in stopped} == {"interrupted"}
    train_until(tmp_path / "parts", members)
    assert results(tmp_path / "parts") == results(tmp_path / "whole")
