"""What a sweep prints and writes when it ends."""

import csv

import pytest
from fake_runs import fake_run
from support import scalars

from rlrun.launch.results import rank_sweep
from rlrun.records.summary import Diagnosis
from rlrun.records.sweep import Listed, SweepIndex
from rlrun.terminal.summaries import show_run, show_sweep

LAGS = Diagnosis("critic lags", "It explains [red]2%[/red].", "optimizer.critic_lr=0.1")


@pytest.fixture
def close(tmp_path, capsys):
    """Ends a sweep of {value: [each seed's result]}. What it printed, and its results.csv."""

    def run(results, key="optimizer.lr", **summary):
        jobs, summaries = [], []
        for value, seeds in results.items():
            for seed, result in enumerate(seeds):
                name = f"{len(jobs)}"
                jobs.append(Listed(name, "Env-v0", {key: str(value)}, f"rlrun {key}={value}"))
                summaries.append(fake_run(tmp_path / name, result, seed, **summary))
        run.again = lambda: show_sweep(
            rank_sweep(SweepIndex([key], True, jobs), summaries, tmp_path), summaries, tmp_path
        )
        run.again()
        rows = csv.DictReader((tmp_path / "results.csv").read_text("utf-8").splitlines())
        return capsys.readouterr().out, list(rows)

    return run


def five(middle):
    return [middle + offset for offset in (-2, -1, 0, 1, 2)]


def test_configurations_are_ranked_over_seeds_never_by_the_luckiest(close):
    printed, rows = close({0.1: [10, 10, 9000, 10, 10], 0.2: five(100)})
    assert [(row["optimizer.lr"], row["iqm"]) for row in rows] == [
        ("0.2", "100.0"),
        ("0.1", "10.0"),
    ]
    assert "Repeat the best: rlrun optimizer.lr=0.2\n" in printed


def test_the_figures_of_a_row(close):
    """The returns of a fake run rise in ten steps, so its area is 0.55 of its result."""
    printed, (row,) = close({0.1: [10, 20, 30, 80, "diverged"]})
    names = ("iqm", "worst_seed_return", "best_seed_return", "auc", "mean", "seeds", "failed")
    assert [float(row[name]) for name in names] == [20, -float("inf"), 80, 11, 35, 5, 1]
    assert (row["diverged"], row["scored_on"]) == ("1", "evaluation")
    assert "20.0 -inf to 80.0 35.0 31.1 11.0 5 1 diverged -" in " ".join(printed.split())


@pytest.mark.parametrize(
    ("seeds", "headings"),
    [
        ((1, 1), ""),
        ((2, 9), "range"),
        ((10, 10), "95% interval"),
        ((10, 9), "95% interval range"),
    ],
)
def test_only_ten_seeds_get_an_interval_and_fewer_their_range(close, seeds, headings):
    printed, rows = close({value: range(count) for value, count in enumerate(seeds)})
    assert " ".join(f"lr IQM {headings} mean".split()) in " ".join(printed.split())
    assert all(bool(row["iqm_low"]) == (row["seeds"] == "10") for row in rows)


def test_new_columns_of_results_csv_follow_the_released_ones(close):
    _, (row,) = close({0.1: [1]})
    assert " ".join(row).startswith(
        "rank ranked_on optimizer.lr iqm mean std seeds failed steps_to_solve command"
        " iqm_low iqm_high auc diverged diagnoses "
    )


def test_runs_without_evaluation_are_ranked_by_training_and_have_not_failed(close):
    results = {0.1: five(0), 0.2: [*five(10), "diverged"], 0.3: ["finished"]}
    printed, rows = close(results, evaluated=False)
    assert "final training return, by" in printed
    assert "no episode ended are not counted: 1 of them" in printed
    assert [(r["iqm"], r["seeds"], r["failed"], r["scored_on"]) for r in rows] == [
        ("9.5", "6", "1", "training"),
        ("0.0", "5", "0", "training"),
        ("", "0", "0", "training"),
    ]


@pytest.mark.parametrize(
    ("results", "remark"),
    [
        ({1: five(0), 2: five(10), 3: five(5)}, "The leader is ahead of all the others:"),
        ({1: five(0), 2: five(10), 3: five(9)}, "The leader cannot be told from rank 2:"),
        ({1: [7] * 5, 2: [7] * 5, 3: [7] * 5}, "The leader cannot be told from ranks 2 and 3:"),
        ({1: [0] * 4, 2: [100] * 4}, "Too few seeds to tell the leader from the others: it has 4."),
        ({1: [0, None], 2: five(9)}, "Too few seeds to tell the leader from rank 2"),
        ({1: ["diverged"] * 2, 2: five(9)}, "Too few seeds to tell the leader from rank 2"),
        ({1: ["diverged"] * 5, 2: five(9)}, "The leader is ahead of all the others:"),
        ({1: [9, 9, 9, "failed", "failed"], 2: five(9)}, "cannot be told from rank 2"),
        ({1: ["interrupted"] * 5, 2: [9]}, "Too few seeds to tell the leader from the others"),
        ({1: ["interrupted"] * 5, 2: five(9)}, "rank 2. That takes 5 seeds with a final return."),
        ({1: five(0)}, "A 95% interval takes 10 seeds"),
        ({1: ["failed"], 2: ["diverged"]}, "There is no winner"),
        ({1: ["interrupted"], 2: [None]}, "Unfinished runs are not counted: 2 of them."),
    ],
)
def test_what_the_table_says_of_its_leader(close, results, remark):
    printed, _ = close(results)
    assert remark in printed
    assert ("is ahead" in printed) == ("ahead" in remark)


@pytest.mark.parametrize(
    ("key", "best", "others", "side"),
    [
        ("optimizer.lr", 1e-5, [1e-4, 1e-3], "lowest"),
        ("algo.epochs", 10, [2, 9], "highest"),
        ("optimizer.lr", 0.01, [0.001, 0.1], None),
        ("algo.entropy_weight", 0.0, [0.1, 1.0], None),
        ("algo.gae_lambda", 1.0, [0.5, 0.9], None),
        ("optimizer.max_grad_norm", "null", [0.5, 1.0], None),
        ("algo", "a2c", ["ppo", "sac"], None),
        ("eval.episodes", 20, [5, 10], None),
    ],
)
def test_a_best_value_at_the_edge_of_the_grid(close, key, best, others, side):
    printed, _ = close({best: [2]} | {value: [1] for value in others}, key)
    assert (
        (f"edge of the grid: the {side} tried" in printed) if side else ("the grid" not in printed)
    )


@pytest.mark.parametrize(
    ("other", "override", "said"),
    [
        (five(0), "", "edge and advice"),
        (five(0), "optimizer.lr=1e-5 total_steps=9", "edge and advice"),
        (five(0), "optimizer.lr=0.003", ""),
        (five(9), "", "edge"),
        (five(10), "", ""),
        (["interrupted"] * 5, "", ""),
        ([*five(0), None], "", ""),
    ],
)
def test_going_past_the_edge_is_advised_only_if_nothing_speaks_against_it(
    close, other, override, said
):
    found = [Diagnosis("no learning", "", override)] if override else []
    printed, _ = close({0.001: five(10), 0.01: other}, diagnoses=found)
    assert ("edge of the grid" in printed) == ("edge" in said)
    assert ("Try lower values" in printed) == ("advice" in said)


def test_diagnoses_are_printed(close, tmp_path, capsys):
    printed, (row,) = close({0.1: [1, 2]}, diagnoses=[LAGS])
    assert "Rank 1: critic lags (2 of 2)" in printed
    assert row["diagnoses"] == "critic lags (2 of 2)"
    show_run(fake_run(tmp_path / "one", 1, diagnoses=[LAGS]), tmp_path / "one")
    printed = capsys.readouterr().out
    assert all(
        text in printed for text in (LAGS.name, LAGS.evidence, LAGS.override, "rlrun report")
    )


def test_tensorboard_gets_each_mean_once_however_often_the_sweep_ends(close, tmp_path):
    close({0.1: [10, 30], "../x": [1, 1], 0.3: [5]})
    close.again()
    assert sorted(path.name for path in (tmp_path / "_mean").iterdir()) == ["lr=.._x", "lr=0.1"]
    assert scalars(tmp_path / "_mean/lr=0.1") == {
        f"across_seeds/{tag}": [(10 * n, slope * n) for n in range(1, 11)]
        for tag, slope in {"return": 2, "return_low": 1, "return_high": 3}.items()
    }
