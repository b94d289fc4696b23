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
    assert not result.misses(row), result


@for_each(scores.TUNED + scores.GENERAL)
def test_the_row_was_measured_at_the_length_of_its_preset(row):
    preset = row.env if row in scores.TUNED else "general"
    values = {}
    for file in (ROOT / "conf/preset" / row.algo / f"{name}.yaml" for name in ("general", preset)):
        values |= yaml.safe_load(file.read_bytes()) if file.exists() else {}
    result = scores.read_results()[row.name]
    typed = row.steps if row in scores.GENERAL else None
    assert result.steps == (typed or values["total_steps"])
    assert len(result.returns) == row.seeds


def test_the_page_shows_the_stored_results():
    page = scores.PAGE.read_text(encoding="utf-8")
    assert scores.with_tables(page, scores.read_results()) == page
    assert "<!-- tuned -->" in page and "<!-- general -->" in page


def test_filling_an_empty_table_keeps_the_text_after_it():
    page = "<!-- tuned -->\n<!-- end -->\nbetween\n<!-- general -->\n<!-- end -->\n"
    assert "between" in scores.with_tables(page, scores.read_results())


def test_a_table_shows_every_seed_and_replaces_the_old_one():
    page = "before\n<!-- tuned -->\nstale\n<!-- end -->\nafter\n"
    new = scores.with_tables(page, {"a2c/cartpole": scores.Result(200_000, [500, 9, 75.04], 12.4)})
    assert "| `cartpole` | `a2c` | 200k | 75.0 | 500, 9.00, 75.0 | 12 |" in new
    assert "stale" not in new
    assert new.startswith("before\n") and new.endswith("after\n")


@pytest.mark.parametrize(
    ("result", "misses"),
    [
        (scores.Result(200_000, [9, 9, 475, 500, 500], 300), []),
        (scores.Result(200_000, [474, 474, 474, 500, 500], 300), ["below 475"]),
        (scores.Result(200_001, [500], 300), ["over 200k steps"]),
        (scores.Result(200_000, [500], 301), ["over 300 CPU seconds"]),
    ],
)
def test_a_row_misses_by_its_median_its_steps_or_its_seconds(result, misses):
    assert result.misses(scores.Row("a2c", "cartpole", 475, 200_000, cpu_seconds=300)) == misses
    assert result.misses(scores.GeneralRow("a2c", "Taxi-v4")) == []
