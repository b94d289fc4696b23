import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seed_intervals import SHAPES, clear_leads, coverage

from rlrun.analysis.statistics import interquartile_mean, intervals


def test_five_seeds_give_their_range_and_four_give_nothing():
    assert intervals([[3, 1, 2, 9, 4], [1, 2, 3, 4], []]) == [(1, 9), None, None]


def test_a_failed_seed_leaves_the_interval_open_unless_many_others_outweigh_it():
    few, many = intervals([[-math.inf, 1, 2, 3, 4], [-math.inf, *range(19)]])
    assert few == (-math.inf, 4)
    assert 0 < many.low < many.high < 18


def test_many_normal_seeds_give_the_closed_form():
    """The IQM of a standard normal has the asymptotic variance 1.195 / n."""
    from scipy.stats import norm

    ((low, high),) = intervals([norm.ppf([(i + 0.5) / 400 for i in range(400)])])
    margin = 1.96 * math.sqrt(1.195 / 400)
    assert (low, high) == pytest.approx((-margin, margin), rel=0.1)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(-1000, 1000), min_size=5, max_size=12))
def test_an_interval_holds_its_iqm_and_ignores_order_and_neighbours(scores):
    (alone,) = intervals([scores])
    assert min(scores) <= alone.low <= interquartile_mean(scores) <= alone.high <= max(scores)
    assert intervals([[0] * len(scores), scores[::-1]])[1] == alone


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seeds", [5, 10])
def test_coverage(shape, seeds):
    """Five seeds all fall in the larger of two clusters 0.7^5 = 17% of the time."""
    least = {5: 0.78 if "70:30" in shape else 0.89, 10: 0.93}[seeds]
    assert least <= coverage(shape, seeds, trials=400) < 1


@pytest.mark.parametrize("configurations", [2, 12])
def test_the_luckiest_of_equal_configurations_is_rarely_called_better(configurations):
    assert clear_leads("normal", 5, configurations, trials=60) <= 0.05


def test_a_real_lead_is_found():
    assert clear_leads("normal", 10, 2, trials=30, lead=3) >= 0.9
