"""Intervals and the test of a lead: against closed forms, and on simulated returns."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from simulated_returns import EPISODE_SHAPES, SHAPES, ahead, coverage, episode_coverage

from rlrun.analysis.statistics import (
    INTERVAL_EPISODES,
    INTERVAL_SEEDS,
    interquartile_mean,
    iqm_interval,
    leads,
    mean_interval,
)

FAILED = -math.inf


def test_too_few_seeds_or_episodes_give_no_interval_and_nor_do_equal_episodes():
    assert iqm_interval(range(9)) is None
    assert mean_interval(np.arange(99.0)) is None
    assert mean_interval(np.full(1000, 0.1)) is None


def test_a_failed_seed_leaves_the_interval_open_unless_many_others_outweigh_it():
    assert iqm_interval([FAILED, *range(9)]).low == FAILED
    many = iqm_interval([FAILED, *range(29)])
    assert 0 < many.low < many.high < 28


@pytest.mark.parametrize(("successes", "count"), [(10, 20), (14, 20), (30, 50)])
def test_the_iqm_of_successes_and_failures_gets_the_exact_binomial_interval(successes, count):
    """With a share p of successes, the IQM is 2 p - 1/2, between 0 and 1."""
    shares = np.array(stats.binomtest(successes, count).proportion_ci())
    found = iqm_interval([1] * successes + [0] * (count - successes))
    assert found == pytest.approx((2 * shares - 0.5).clip(0, 1))


@pytest.mark.parametrize("successes", [1, 50, 90, 99])
def test_the_mean_of_successes_and_failures_gets_the_exact_binomial_interval(successes):
    returns = np.where(np.arange(100) < successes, 7.0, -3.0)
    shares = np.array(stats.binomtest(successes, 100).proportion_ci())
    assert mean_interval(returns) == pytest.approx(10 * shares - 3)


def test_the_mean_of_many_normal_episodes_gets_students_interval():
    returns = stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    expected = stats.ttest_1samp(returns, 0).confidence_interval(0.95)
    assert mean_interval(returns) == pytest.approx(expected, rel=0.01)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(-1000, 1000), min_size=10, max_size=25))
def test_an_interval_holds_its_iqm_and_ignores_order(scores):
    found = iqm_interval(scores)
    assert min(scores) <= found.low <= interquartile_mean(scores) <= found.high <= max(scores)
    assert iqm_interval(scores[::-1]) == found


@pytest.mark.parametrize("shape", SHAPES)
def test_the_fewest_seeds_that_get_an_interval_are_enough(shape):
    trials = 10_000 if "far" in shape else 1000  # that one is by design close to the limit
    assert coverage(shape, INTERVAL_SEEDS, trials) >= 0.92


@pytest.mark.parametrize("shape", EPISODE_SHAPES)
def test_the_fewest_episodes_that_get_an_interval_are_enough(shape):
    assert episode_coverage(shape, INTERVAL_EPISODES, trials=500) >= 0.92


@pytest.mark.parametrize(
    ("leader", "other", "expected"),
    [
        ([500] * 5, [9.0, 9.4, 9.5, 9.6, 500], True),  # 6 of 252 splits are as far apart
        ([500] * 5, [9.0, 9.4, 9.5, 500, 500], False),  # 21 are
        ([500] * 4 + [FAILED], [9.0, 9.4, 9.5, 9.6, 9.7], True),
        ([7, 8, 9, 10, 11], [FAILED] * 5, True),
        ([7] * 5, [FAILED] * 5, True),
        ([7] * 5, [7, 7, 7, FAILED, FAILED], False),
        ([7] * 5, [6] * 5, True),
        ([7] * 5, [7] * 5, False),
        ([0] * 5, [0] * 5, False),
        ([0.1 + 0.2] * 5, [0.3] * 5, False),
        ([1e300] * 5, [-1e300] * 5, True),
        ([7] * 4, [6] * 50, False),
        ([1] * 5, [1] * 14 + [0] * 6, False),  # Welch's test alone has p = 0.005
        ([0] * 5, [-0.1, -0.1, -0.2, -0.3, -5], False),  # the permutation test alone has p = 0.004
    ],
)
def test_leads_by_hand(leader, other, expected):
    assert leads(leader, [other]) == [expected]
    assert leads(leader[::-1], [[], other, [-9] * 5, other[::-1]])[1::2] == [expected] * 2


def test_beating_one_of_many_similar_rows_is_no_lead():
    leader, unlucky, usual = [5, 6, 7, 8, 9], [0, 1, 2, 3, 4], [-2, 2, 5, 7, 11]
    assert leads(leader, [unlucky]) == [True]
    assert not any(leads(leader, [unlucky] + [usual] * 10))


@pytest.mark.parametrize(
    ("shape", "seeds"),
    [
        ("two clusters, 70:30", (5, 20)),
        ("30% of seeds fail", (5, 5)),
        ("success or failure, 50:50", (5, 5)),
        ("normal", (5,) * 8),
    ],
)
def test_the_luckiest_of_equal_configurations_is_rarely_called_ahead(shape, seeds):
    """A few trials cannot show that a share is under 5%, but they show one that is well over."""
    trials = 200
    assert ahead(shape, seeds, trials) * trials <= stats.binom.ppf(0.99, trials, 0.05)


def test_a_lead_of_one_deviation_is_often_found_with_ten_seeds():
    assert ahead("normal", (10, 10), trials=150, lead=1) >= 0.4
