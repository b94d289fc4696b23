import csv

import pytest

from rlrun.analysis.ranking import Outcome, rank, write_csv
from rlrun.analysis.statistics import interquartile_mean
from rlrun.records.summary import Summary


def seeds(name, results, env="Env-v0", solved=None):
    """A number is a finished seed's return; a word is its status."""
    return [
        Outcome(
            env,
            {"key": name},
            f"rlrun key={name}",
            Summary(result, seed)
            if isinstance(result, str)
            else Summary(
                "finished", seed, eval_return_mean=result, solved_at_step=solved and solved[seed]
            ),
        )
        for seed, result in enumerate(results)
    ]


def order(outcomes):
    return [row.labels["key"] for row in rank(outcomes)]


@pytest.mark.parametrize(
    ("values", "expected"), [([7], 7), ([1, 2, 6], 3), ([100, 2, 4, 0], 3), ([9, 0, 1, 2, 3], 2)]
)
def test_interquartile_mean(values, expected):
    assert interquartile_mean(values) == expected


def test_one_lucky_seed_does_not_win():
    outcomes = seeds("lucky", [500, 10, 10, 10]) + seeds("steady", [90, 100, 110, 100])
    assert order(outcomes) == ["steady", "lucky"]


def test_failed_seeds_count_against_a_configuration():
    outcomes = [
        *seeds("dead", ["failed"] * 4),
        *seeds("fragile", [500, 500, "diverged", "failed"]),
        *seeds("one loss", [10, 20, 90, "diverged"]),
        *seeds("safe", [16, 16, 16, 16]),
    ]
    assert [(row.labels["key"], row.iqm, row.failed) for row in rank(outcomes)] == [
        ("safe", 16, 0),
        ("one loss", 15, 1),
        ("fragile", None, 2),
        ("dead", None, 4),
    ]


def test_an_interrupted_seed_is_not_counted():
    (row,) = rank(seeds("a", [1, 3, "interrupted"]))
    assert (row.iqm, row.seeds, row.failed, row.std) == (2, 2, 0, pytest.approx(2**0.5))


def test_a_tie_goes_to_the_quicker_solver():
    outcomes = [
        *seeds("once", [500] * 3, solved=[1, None, None]),
        *seeds("slow", [500] * 3, solved=[10, 90, None]),
        *seeds("quick", [500] * 3, solved=[20, 30, 99]),
    ]
    found = [(row.labels["key"], row.steps_to_solve) for row in rank(outcomes)]
    assert found == [("quick", 30), ("slow", 90), ("once", None)]


def test_envs_are_ranked_apart():
    outcomes = seeds("a", [1], "X") + seeds("a", [-5], "Y") + seeds("b", [2], "X")
    found = [(row.env, row.rank, row.iqm) for row in rank(outcomes)]
    assert found == [("X", 1, 2), ("X", 2, 1), ("Y", 1, -5)]


def test_users_text_is_no_formula_in_the_csv(tmp_path):
    outcomes = seeds("=1+1", [3]) + seeds("-0.5", [2]) + seeds('@a,"é"', [-1])
    write_csv(rank(outcomes), ["key"], tmp_path / "results.csv")
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text("utf-8").splitlines()))
    found = [(row["key"], row["iqm"]) for row in rows]
    assert found == [("'=1+1", "3.0"), ("-0.5", "2.0"), ('\'@a,"é"', "-1.0")]
