"""The presets reach their targets, and docs/scores.md says what was measured."""

from pathlib import Path

import pytest
import yaml

from studies import scores

ROOT = Path(__file__).parent.parent


def for_each(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


@pytest.mark.slow
@for_each(scores.CLASSIC_CONTROL)
def test_the_preset_reaches_its_target(row):
    result = scores.measure(row)
    assert result.reaches(row), result


@for_each(scores.TUNED + scores.GENERAL)
def test_the_row_was_measured_at_the_length_of_its_preset(row):
    preset = row.env if row in scores.TUNED else "general"
    text = (ROOT / "conf" / "preset" / row.algo / f"{preset}.yaml").read_text(encoding="utf-8")
    result = scores.read_results()[row.name]
    assert result.steps == yaml.safe_load(text)["total_steps"]
    assert len(result.returns) == row.seeds


def test_the_page_shows_the_stored_results():
    page = scores.PAGE.read_text(encoding="utf-8")
    assert scores.with_tables(page, scores.read_results()) == page
    assert "<!-- tuned -->" in page and "<!-- general -->" in page


def test_filling_an_empty_table_keeps_the_text_after_it():
    page = "<!-- tuned -->\n<!-- end -->\nbetween\n<!-- general -->\n<!-- end -->\n"
    assert "between" in scores.with_tables(page, scores.read_results())


@pytest.mark.parametrize(
    ("steps", "returns", "missed"),
    [
        (200_000, [9, 9, 475, 500, 500], False),
        (200_000, [474, 474, 474, 500, 500], True),
        (200_001, [500] * 5, True),
    ],
)
def test_a_row_misses_by_its_median_or_by_its_steps(steps, returns, missed):
    page = "before\n<!-- tuned -->\nstale\n<!-- end -->\nafter\n"
    new = scores.with_tables(page, {"a2c/cartpole": scores.Result(steps, returns)})
    assert ("(miss)" in new) == missed
    assert "stale" not in new
    assert new.startswith("before\n") and new.endswith("after\n")
