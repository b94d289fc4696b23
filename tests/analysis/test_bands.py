import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from rlrun.analysis.bands import area, averages, band, training_returns
from rlrun.records.curves import EPISODE, NO_CURVE, Curve


def curve(points):
    return Curve(np.array(list(points)), np.array(list(points.values()), float))


def test_episodes_that_end_together_are_averaged():
    episodes = np.array([(4, 1, 1, 2), (4, 2, 3, 2), (10, 3, 7, 3)], EPISODE)
    assert_allclose(training_returns(episodes), [[4, 10], [2, 7]])


def test_the_area_weighs_an_episode_by_its_steps():
    assert area(curve({10: 1, 40: 5}), 40) == (10 * 1 + 30 * 5) / 40


def test_stopping_once_solved_costs_no_area():
    assert area(curve({10: 0, 20: 8}), 40) == area(curve({10: 0, 20: 8, 40: 8}), 40) == 6


def test_a_spike_stays_in_its_own_span():
    found = averages(curve({1: 1e30, 2: np.nan, 4: 1e-9}), np.arange(1, 6))
    assert_allclose(found, [1e30, np.nan, 1e-9, 1e-9, np.nan])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.dictionaries(st.integers(1, 59), st.integers(-9, 9)), st.sampled_from([1, 4, 15, 60]))
def test_averages_equal_those_of_a_value_for_every_step(points, width):
    whole = curve(dict(sorted(points.items())) | {60: 0})
    every_step = np.repeat(whole.values, np.diff(whole.steps, prepend=0))
    found = averages(whole, np.arange(width, 61, width))
    assert_allclose(found, every_step.reshape(-1, width).mean(1), atol=1e-12)


def test_a_band_is_a_deviation_cut_at_the_extreme_seeds():
    seeds = [curve({1: 0, 2: 0, 3: 5}), curve({1: 0, 2: 4}), curve({1: 3, 2: 8})]
    expected = [[1, 2, 3], [1, 4, 5], [0, 0, 5], [1 + 3**0.5, 8, 5]]
    assert_allclose(band(seeds, points=10), expected)


@pytest.mark.parametrize("curves", [[], [NO_CURVE], [curve({5: np.inf})]])
def test_nothing_to_draw_gives_an_empty_band(curves):
    assert len(band(curves, points=10).steps) == 0
