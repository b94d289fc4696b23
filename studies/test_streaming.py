"""The streaming study runs at a tiny size, and leads to the method that it says it does."""

from dataclasses import replace

from support import plan

from studies import streaming


def test_the_table_has_a_row_for_each_ingredient(tmp_path, capsys):
    streaming.study(tmp_path, 8, 2, "eval.episodes=1", "env.max_episode_steps=4", "engine=eager")
    rows = capsys.readouterr().out.partition("|---|---|---|\n")[2].splitlines()
    assert [row.split(" | ")[0] for row in rows] == [f"| {name}" for name in streaming.INGREDIENTS]
    assert all(" to " in row.split(" | ")[1] for row in rows)


def test_the_last_stage_is_the_preset():
    last, preset = plan(*list(streaming.stages())[-1][1]), plan("algo=stream_ac", "env=pendulum")
    assert replace(last.settings, total_steps=preset.settings.total_steps) == preset.settings


def test_a_diverged_seed_is_shown_and_leaves_no_mean():
    assert streaming.cells([-150.4, None]) == ["", "-150, diverged"]
