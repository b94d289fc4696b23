"""Each rule, on records whose numbers are written here."""

import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest
from support import plan

from rlrun.analysis.diagnosis.records import PooledRecords, Returns
from rlrun.analysis.diagnosis.rules import diagnose, diagnosed
from rlrun.records.summary import Diagnosis, Summary
from rlrun.records.writer import EPISODES_FILE, EVENTS_FILE, RunWriter
from rlrun.settings import Job

STEPS, EPISODES, POINTS = 50_000, 500, 50  # ten episodes and one point in each stretch
LEARNS, FLAT = [20, 20] + [200] * 48, [20] * 50
FALLS, RISES = [20, 20] + [200] * 28 + [30] * 20, list(range(20, 270, 5))
PENDULUM = ("env=pendulum",)
CALM = {"td_delta/mean": 0.0, "td_delta/abs": 1.0, "critic/explained_variance": 0.9}
CALM |= {"grad_norm/actor": 1.0, "grad_norm/critic": 1.0}


def change(first, last, at=25):
    return [first] * at + [last] * (POINTS - at)


@cache
def planned(*overrides):
    return plan("preset=null", f"total_steps={STEPS}", "network.hidden=[4]", *overrides)


@pytest.fixture(autouse=True)
def preset_steps(monkeypatch):
    """The records are as long as a preset's run, unless a test says otherwise."""
    stub = Mock(return_value=STEPS)
    monkeypatch.setattr("rlrun.analysis.diagnosis.advice.preset_steps", stub)
    return stub


@pytest.fixture
def write(tmp_path):
    """The returns alternate 5 below and 5 above their stretch's mean."""

    def records(means, tags=(), overrides=(), returns=None, **summary):
        job = Job(planned(*overrides).settings, planned(*overrides).resolved.config, tmp_path)
        if returns is None:
            returns = np.repeat(means, 10) + np.tile([-5.0, 5.0], EPISODES // 2)
        writer = RunWriter(job, None)
        for number, value in enumerate(returns.tolist(), 1):
            writer.episode(number * STEPS // len(returns), number, value, STEPS // len(returns))
        curves = {tag: np.broadcast_to(x, POINTS) for tag, x in (CALM | dict(tags)).items()}
        for index in range(POINTS):
            writer.point((index + 1) * 1000, {tag: x[index] for tag, x in curves.items()})
        writer.close()
        return job, replace(Summary("finished", 0, STEPS, len(returns)), **summary)

    return records


@pytest.fixture
def found(write):
    def run(*arguments, **keywords):
        job, summary = write(*arguments, **keywords)
        return diagnose(job.folder, summary, job.config)

    return run


def names(diagnoses):
    return [each.name for each in diagnoses]


def test_a_run_that_learns_and_levels_off_has_no_diagnosis(found):
    assert found(LEARNS, {"policy/entropy": change(0.69, 0.01)}) == []


def test_collapse_gives_the_peak_and_the_end(found):
    evidence = "The mean return rose from 19 to 200 at step 30,000, then fell to 30."
    assert found(FALLS) == [Diagnosis("collapsed policy", evidence, "optimizer.lr=0.00033")]


@pytest.mark.parametrize(("end", "expected"), [(105, ["collapsed policy"]), (115, [])])
def test_collapse_is_the_loss_of_half_the_gain(found, end, expected):
    assert names(found(FALLS[:30] + [end] * 20)) == expected  # halfway from 19 to 200 is 109.5


def test_a_deep_fall_counts_though_the_run_recovers_and_is_solved(found):
    (fall,) = found([*LEARNS[:20], 40, *LEARNS[21:]], solved_at_step=10_000)
    assert "from 200 at step 20,000 to 40 at step 21,000, and ended at 200" in fall.evidence
    assert found([*LEARNS[:20], 90, *LEARNS[21:]]) == []


def test_a_policy_that_loses_its_entropy_before_it_learns(found):
    collapse, flat = found(FLAT, {"policy/entropy": change(0.6, 0.002, at=3)})
    assert "by step 4,000" in collapse.evidence
    assert "0.002 nats" in collapse.evidence
    assert (collapse.name, flat.name) == ("collapsed policy", "no learning")
    assert collapse.override == flat.override == "algo.entropy_weight=0.01"


def test_a_critic_lags_if_it_fits_poorly_and_its_errors_are_one_sided(found):
    poor, biased = {"critic/explained_variance": 0.1}, {"td_delta/mean": -0.8}
    (lag,) = found(LEARNS, poor | biased)
    assert (lag.name, lag.override) == ("lagging critic", "optimizer.critic_lr=0.003")
    assert "variance was 0.10" in lag.evidence
    assert "mean -0.8, mean size 1." in lag.evidence
    assert found(LEARNS, poor) == found(LEARNS, biased) == []
    assert found(LEARNS, poor | biased, ("algo=reinforce",)) == []  # its critic only observes
    assert found(LEARNS, poor | biased, ("network=shared",))[0].override == "algo.value_weight=2"


def test_the_summarys_facts_count_and_not_the_algorithms_name(found):
    tags = {"critic/explained_variance": 0.1, "td_delta/mean": -0.8}
    assert found(LEARNS, tags, actor_uses_critic=False) == []
    (lag,) = found(LEARNS, tags, ("algo=reinforce",), actor_uses_critic=True, has_critic_rate=False)
    assert (lag.name, lag.override) == ("lagging critic", "algo.value_weight=2")


def test_a_replay_critic_lags_if_it_is_slower_and_the_run_disappoints(found):
    tags = {"critic/explained_variance": 0.1, "td_delta/mean": 0.8, "critic/q_mean": 1.0}
    slow = ("algo=td3", *PENDULUM, "optimizer.critic_lr=1e-5")
    assert names(found(FLAT, tags, slow)) == ["lagging critic", "no learning"]
    assert found(LEARNS, tags, slow) == []


def test_variance_must_vanish_further_where_the_run_learns(found):
    tenth, thousandth = ({"policy/std": change(1.0, std)} for std in (0.1, 0.001))
    narrow = found(FLAT, tenth, PENDULUM)[0]
    assert narrow.name == "vanishing variance"
    assert narrow.evidence == "The policy's standard deviation fell from 1 to 0.1."
    assert found(LEARNS, tenth, PENDULUM) == []
    assert names(found(LEARNS, thousandth, PENDULUM)) == ["vanishing variance"]


def test_gradients_must_grow_further_where_the_run_learns(found):
    grown = {"grad_norm/critic": change(2.0, 500.0)}
    assert found(FLAT, grown)[0] == Diagnosis(
        "exploding gradients",
        "The critic's gradient norm grew from 2 to 500.",
        "optimizer.lr=0.00033 optimizer.max_grad_norm=0.5",
    )
    assert found(LEARNS, grown) == []
    assert names(found(LEARNS, {"grad_norm/actor": change(2.0, 5e4)})) == ["exploding gradients"]


def test_divergence_is_blamed_on_the_update_unless_the_env_caused_it(found):
    assert names(found(LEARNS, status="diverged", cause="overflow")) == ["exploding gradients"]
    assert found(LEARNS, status="diverged", cause="env_not_finite") == []


def test_q_is_held_against_what_the_rewards_can_add_up_to(found):
    # The best episode earns 205 in 100 steps: 2.05 * 0.4 / (1 - 0.9) = 8.2.
    dqn = ("algo=dqn", "algo.gamma=0.9", "env.reward_scale=0.4")
    assert found(LEARNS, {"critic/q_mean": 12.0}, dqn) == []
    (runaway,) = found(LEARNS, {"critic/q_mean": -13.0}, dqn)
    assert (runaway.name, runaway.override) == (
        "runaway Q values",
        "algo.target_every_updates=1000",
    )
    assert "reached -13, where the rewards explain a size of at most 8.2" in runaway.evidence


@pytest.mark.parametrize(("gamma", "ceiling"), [(0.99, 30), (0.999, 40)])
def test_normalised_values_may_grow_with_the_episodes_that_the_horizon_spans(found, gamma, ceiling):
    dqn = ("algo=dqn", f"algo.gamma={gamma}", "env.normalize_reward=true")  # episodes of 100
    assert found(LEARNS, {"critic/q_mean": 1.45 * ceiling}, dqn) == []
    assert names(found(LEARNS, {"critic/q_mean": 1.55 * ceiling}, dqn)) == ["runaway Q values"]


def test_an_entropy_bonus_raises_the_ceiling_of_q(found):
    sac, q = ("algo=sac", *PENDULUM, "algo.gamma=0.9"), {"critic/q_mean": 50.0}
    bonus = {"exploration/temperature": 1.0, "policy/entropy": 2.0}  # 20 more than the 20.5
    assert names(found(LEARNS, q, sac)) == ["runaway Q values"]
    assert found(LEARNS, q | bonus, sac) == []


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        ((), "total_steps=100000"),
        (("max_episodes=500",), "total_steps=100000 max_episodes=1000"),
        (("optimizer.lr=0",), "optimizer.lr=0.001"),
        (("optimizer.lr=1000",), "optimizer.lr=0.001"),
        (("optimizer=sgd", "optimizer.lr=5"), "optimizer.lr=0.01"),
        (("optimizer.critic_lr=5",), "optimizer.critic_lr=0.003"),
        (
            ("optimizer.lr=5", "optimizer.critic_lr=7"),
            "optimizer.lr=0.001 optimizer.critic_lr=0.003",
        ),
    ],
)
def test_no_learning_mends_whichever_rate_is_unusual(found, overrides, advice):
    (flat,) = found(FLAT, overrides=overrides)
    assert (flat.name, flat.override) == ("no learning", advice)
    assert flat.evidence == "The mean return was 19 in the first 5 episodes and 20 in the last 50."


def test_a_run_with_few_of_its_presets_steps_needs_those_and_no_higher_rate(found, preset_steps):
    still = {"policy/entropy": 0.69}
    lagging = {"critic/explained_variance": 0.1, "td_delta/mean": -0.8}
    assert found(FLAT, still)[0].override == "optimizer.lr=0.003"
    preset_steps.return_value = 10 * STEPS
    for means, tags in ((FLAT, still), (FLAT, lagging), (RISES, {}), (RISES, lagging)):
        assert [each.override for each in found(means, tags)] == ["total_steps=500000"]
    (slow,) = found(FLAT, overrides=("optimizer.lr=1e-6",))
    assert slow.override == "optimizer.lr=0.001 total_steps=500000"


@pytest.mark.parametrize(
    ("means", "tags", "overrides", "advice"),
    [
        (FALLS, {}, ("optimizer.lr=9e-5", "optimizer.max_grad_norm=1"), "optimizer.lr=3e-05"),
        (
            FLAT,
            {"critic/explained_variance": 0.1, "td_delta/mean": -0.8},
            ("optimizer.max_grad_norm=1",),
            "optimizer.lr=0.00033",
        ),
    ],
)
def test_later_diagnoses_do_not_raise_a_rate_that_the_first_lowers(
    found, means, tags, overrides, advice
):
    first, *later = found(means, tags | {"grad_norm/critic": change(2.0, 500.0)}, overrides)
    assert first.name == "exploding gradients"
    assert {each.override for each in later} == {advice}


def test_a_policy_that_trains_well_and_evaluates_badly(found):
    rng = np.random.default_rng(0)
    returns = (rng.random(EPISODES) < np.minimum(np.arange(EPISODES) / 200, 0.77)).astype(float)
    stuck = {"returns": returns, "eval_return_mean": 0.0, "eval_return_std": 0.0}
    (gap,) = found(None, overrides=("algo.entropy_weight=0.01",), **stuck)
    assert (gap.name, gap.override) == ("evaluation gap", "algo.entropy_weight=0.001")
    assert f"was {returns[-50:].mean():.3g} in the last 50 training episodes, but 0" in gap.evidence
    assert names(found(None, solved_at_step=20_000, **stuck)) == ["evaluation gap"]
    (cut,) = found(None, overrides=("eval.max_episode_steps=30",), **stuck)
    assert cut.override == "eval.max_episode_steps=100"
    assert found(None, overrides=("eval.episodes=1",), **stuck) == []  # it may be bad luck
    assert found(None, status="interrupted", **stuck) == []
    assert found(None, returns=returns, eval_return_mean=0.6) == found(None, returns=returns) == []


def test_still_improving_compares_the_last_two_fifths(found):
    evidence = (
        "The mean return rose from 192 before step 40,000 to 242 in the last fifth of the run."
    )
    assert found(RISES) == [Diagnosis("still improving", evidence, "total_steps=100000")]
    assert found(RISES, solved_at_step=45_000) == found(RISES, status="interrupted") == []
    assert found(RISES, {"return/eval": change(100.0, 500.0)}) == []


@pytest.mark.parametrize("value", [0.0, 0.1, 0.7, -1 / 3, -200.0])
def test_a_return_that_never_changes_is_no_learning(found, value):
    assert names(found(None, returns=np.full(EPISODES, value))) == ["no learning"]


def test_short_or_young_runs_are_not_judged(found):
    assert found(None, returns=np.full(19, 3.0)) == []
    assert names(found(None, returns=np.full(20, 3.0))) == ["no learning"]
    assert found(FLAT, overrides=("algo=dqn", "algo.warmup_steps=46000")) == []
    assert found(FLAT, overrides=("total_steps=1e6",), status="running") == []
    assert names(found(FLAT, overrides=("total_steps=1e5",), status="running")) == ["no learning"]


@pytest.mark.parametrize("seed", range(8))
def test_the_scale_and_offset_of_returns_change_nothing(found, seed):
    random = np.random.default_rng(seed)
    means, expected = [
        (LEARNS, []),
        (FLAT, ["no learning"]),
        (FALLS, ["collapsed policy"]),
        (RISES, ["still improving"]),
    ][seed % 4]
    returns = np.repeat(means, 10) + random.normal(0, 5, EPISODES)
    for scale, offset in ((1, 0), (10 ** random.uniform(-6, 6), random.normal(0, 1e6))):
        assert names(found(None, returns=scale * (returns + offset))) == expected


def test_pooled_returns_equal_numpys(write):
    returns = np.random.default_rng(0).normal(1e9, 3, EPISODES)
    job, _ = write(None, returns=returns)
    late = returns[400:]
    pooled = PooledRecords(job.folder, STEPS).returns(0.8)
    assert pooled == pytest.approx((100, late.mean(), late.var(ddof=1), STEPS), rel=1e-9)


def test_leads_by_hand():
    ahead, behind = Returns(4, 10.0, 14.0, 0), Returns(8, 4.0, 4.0, 0)
    assert ahead.spreads_above(behind) == 6 / 3  # the root of (14 + 4) / 2
    assert ahead.errors_above(behind) == 6 / 2  # the root of 14 / 4 + 4 / 8


def test_cut_missing_or_enormous_records_raise_nothing(write):
    job, summary = write(None, returns=np.random.default_rng(0).normal(0, 1e300, EPISODES))
    for name in (EVENTS_FILE, EPISODES_FILE):
        content = (job.folder / name).read_bytes()
        for size in (len(content), len(content) - 3, 1000, 40, 5, 0):
            (job.folder / name).write_bytes(content[:size])
            assert set(names(diagnose(job.folder, summary, job.config))) <= {"no learning"}
    shutil.rmtree(job.folder)
    assert diagnose(job.folder, summary, job.config) == []


def test_memory_does_not_grow_with_the_run(write):
    job, summary = write(FLAT)
    peaks = []
    for rows in (60_000, 240_000):
        (job.folder / EPISODES_FILE).write_bytes(b"header\n" + b"25000,1,20.0,20\n" * rows)
        tracemalloc.start()
        diagnose(job.folder, summary, job.config)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_a_diagnosis_that_cannot_be_saved_does_not_fail_the_job(write):
    job, summary = write(FLAT)
    (job.folder / "summary.json").mkdir()
    notes = []
    ended = diagnosed(job, summary, notes.append)
    assert (ended.status, names(ended.diagnoses)) == ("finished", ["no learning"])
    assert "No diagnosis was saved" in notes[0]


def test_diagnosis_imports_no_torch():
    code = "import sys, rlrun.analysis.diagnosis.rules; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("spread", "expected"), [(0.0, []), (9.0, ["still improving"])])
def test_a_lone_evaluation_at_the_ceiling_is_not_still_improving(write, spread, expected):
    job, summary = write(RISES, eval_return_std=spread)
    marks = {name: ((job.folder / name).stat().st_size, 0) for name in (EPISODES_FILE, EVENTS_FILE)}
    writer = RunWriter(job, marks)
    writer.point(STEPS, {"return/eval": 500.0})
    writer.close()
    assert names(diagnose(job.folder, summary, job.config)) == expected
