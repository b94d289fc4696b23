"""What each algorithm shows in TensorBoard."""

import re
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from algo_support import close, pieces, real
from support import episodes, histograms, plan, quick, scalars, trained, where_used

from rlrun.registry import TRAINERS
from rlrun.training import assembly

COMMON = {
    *("return/train", "return/eval", "episode/length", "perf/steps_per_second"),
    *("td_delta/mean", "td_delta/abs", "td_delta/std", "critic/explained_variance"),
    *("grad_norm/critic", "loss/critic", "lr/critic"),
}
ACTOR = {"grad_norm/actor", "loss/actor", "lr/actor"}
POLICY = ACTOR | {"policy/entropy", "policy/std"}
SOFT = POLICY | {"critic/q_mean", "exploration/temperature", "loss/temperature"}
OWN = defaultdict(
    lambda: POLICY,
    ppo=POLICY | {"policy/approx_kl", "policy/clip_fraction"},
    dqn={"critic/q_mean", "exploration/epsilon"},
    ddpg=ACTOR | {"critic/q_mean", "exploration/noise_std"},
    td3=ACTOR | {"critic/q_mean", "exploration/noise_std"},
    sac=SOFT,
    crossq=SOFT,
)
METRICS_PAGE = Path(__file__).parents[2] / "docs" / "metrics.md"


@pytest.mark.parametrize("algo", TRAINERS)
def test_the_tags_are_written_once_a_step_and_documented(tmp_path, algo):
    trained(tmp_path, plan(*quick(algo, continuous=algo != "dqn")))
    curves, counts = scalars(tmp_path / "0"), histograms(tmp_path / "0")
    assert curves.keys() == COMMON | OWN[algo]
    assert counts.keys() == {"td_delta/histogram"}
    for points in (curves | counts).values():
        steps = [step for step, _ in points]
        assert steps == sorted(set(steps))
    documented = re.findall(r"`(\w+/\w+)`", METRICS_PAGE.read_text(encoding="utf-8"))
    assert {*curves, *counts} <= set(documented)


@pytest.fixture
def reported(monkeypatch):
    """Gains (step, tag, real samples) for every metric that a trainer returns."""
    found, routine_for = [], assembly.routine_for

    def watched(learner, spec):
        routine, trainer = routine_for(learner, spec), learner.trainer
        for name in ("prepare", "update", "delayed_update"):
            if hasattr(trainer, name):
                setattr(trainer, name, recording(getattr(trainer, name), learner.clock))
        return routine

    def recording(method, clock):
        def call(batch, *rest):
            result = method(batch, *rest)
            for tag, x in (result[1] if isinstance(result, tuple) else result).items():
                samples = real(batch, x) if x.numel() > 1 else x.detach().flatten()
                found.append((clock.steps.item(), tag, samples.double()))
            return result

        return call

    monkeypatch.setattr(assembly, "routine_for", watched)
    return found


@pytest.mark.parametrize("algo", TRAINERS)
def test_a_point_pools_every_sample_since_the_one_before(tmp_path, reported, algo):
    """The last window is a partial one. Minibatches and episodes have padding."""
    uneven = where_used(algo, batch_size=5, workers=1)
    line = (*quick(algo), "env.max_episode_steps=25", "log.every_steps=90", "total_steps=200")
    (summary,) = trained(tmp_path, plan(*line, *uneven))
    curves = {tag: dict(points) for tag, points in scalars(tmp_path / "0").items()}
    logged = histograms(tmp_path / "0")["td_delta/histogram"]
    assert len(logged) > 1
    assert logged[-1][0] == summary.steps
    previous = 0
    for step, histogram in logged:
        window = defaultdict(list)
        for when, tag, samples in reported:
            if previous < when <= step:
                window[tag] += samples
        pooled = {tag: torch.stack(samples) for tag, samples in window.items()}
        delta, error, target = map(pooled.pop, ("td_delta", "critic/error", "critic/target"))
        expected = {tag: samples.mean() for tag, samples in pooled.items()} | {
            "td_delta/mean": delta.mean(),
            "td_delta/abs": delta.abs().mean(),
            "td_delta/std": delta.std(correction=0),
            "critic/explained_variance": 1 - error.var() / target.var(),
        }
        for tag, value in expected.items():
            close(curves[tag][step], value)
        close([histogram.min, histogram.max, histogram.num], [delta.min(), delta.max(), len(delta)])
        below = [(delta < edge).sum() for edge in histogram.bucket_limit]
        close(torch.tensor(histogram.bucket).cumsum(0), below)
        previous = step


@pytest.mark.parametrize("value", [-3, 5])
@pytest.mark.parametrize("algo", TRAINERS)
def test_td_delta_is_the_signed_error_of_one_step(tmp_path, monkeypatch, algo, value):
    """Every step pays 1 and the critic is constant, so delta is 1 + 0.5 V - V."""
    routine_for = assembly.routine_for

    def with_constant_critic(learner, spec):
        trainer = learner.trainer
        network = trainer.critic.network
        target = getattr(trainer, "target_critic", trainer.critic).network
        for flat in (network.weights, target.weights, trainer.critic_optimizer.weights):
            for twin in range(network.layout.copies):
                weight, bias = pieces(network, *network.layout.heads, twin=twin, of=flat)
                weight.zero_()
                bias.fill_(value)
        if algo == "crossq":  # as if it had been taught that value
            trainer.target_range.fill_(value)
        return routine_for(learner, spec)

    monkeypatch.setattr(assembly, "routine_for", with_constant_critic)
    still = ("optimizer.lr=0", "network.hidden=[]", "algo.gamma=0.5", "total_steps=32")
    still += (*where_used(algo, n_steps=3, gae_lambda=1, temperature=1e-9, workers=1),)
    trained(tmp_path, plan(*quick(algo, "Forever"), *still))
    curves = scalars(tmp_path / "0")
    for tag, expected in {"mean": 1 - value / 2, "abs": abs(1 - value / 2), "std": 0}.items():
        close(curves[f"td_delta/{tag}"][-1][1], expected)


def test_episodes_that_end_on_the_same_step_are_averaged(tmp_path):
    trained(tmp_path, plan(*quick("a2c", "ValueIsObs"), "env.num_envs=4"))
    returns = torch.tensor([row["return"] for row in episodes(tmp_path / "0")]).view(-1, 4)
    steps, means = zip(*scalars(tmp_path / "0")["return/train"], strict=True)
    assert steps == tuple(range(4, 97, 4))
    close(means, returns.mean(1))
