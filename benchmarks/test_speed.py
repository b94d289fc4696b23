"""The arithmetic and the bookkeeping of the speed benchmarks, and their use of rlrun."""

import sys

import pytest
import reports
from speed import locomotion, results, solve, survey, workloads
from speed.probes import LENGTHS
from speed.programs import Rlrun, launch, timing
from speed.rows import Contender, Record, Result, Row, measure
from speed.shell import Shell
from speed.works import A2C, sweep


def record(contenders):
    return Record("", {}, {name: Result(rounds=rounds) for name, rounds in contenders.items()})


def test_a_failing_contender_loses_no_other_result(tmp_path):
    broken = Contender("broken", lambda shell: {"seconds": 1 / (1 - shell.round)})
    sound = Contender("sound", lambda shell: {"seconds": shell.round})
    row = Row("row", "", [broken, sound])
    measured = Record("", {}, measure(row, Shell(tmp_path, tmp_path, tmp_path), print))
    results.write({"speed/S1": measured}, tmp_path / "speed.json")
    stored = results.read(tmp_path / "speed.json")["speed/S1"]
    assert stored.values("sound", "seconds") == [0, 1, 2]
    assert stored.values("broken", "seconds") == []


def test_a_target_is_held_against_the_fastest_peer_of_each_round():
    rates = {"rlrun": [90, 90, 90], "SB3": [10, 30, 5], "SBX": [15, 10, 9]}
    rounds = {
        name: [{"rate": rate, "start_seconds": 1} for rate in each] for name, each in rates.items()
    }
    (cells,) = workloads.tables({"speed/S6": record(rounds)})["targets"]
    assert cells["Speed-up"] == "6x (3-10) **(miss)**"


def test_unsolved_seeds_count_against_rlrun():
    ours = [{"seconds": s, "solved": ok} for s, ok in ((1, False), (2, True), (4, True))]
    assert solve.speedup(record({"ours": ours, "SB3": [{"seconds": 12}] * 3}), "ours") == [3]


@pytest.mark.parametrize(("solved", "expected"), [(True, "3x"), (False, "over 3x")])
def test_a_peer_that_was_stopped_gives_a_lower_bound(solved, expected):
    ours = [{"seconds": s, "solved": ok} for s, ok in ((1, False), (2, True), (4, True))]
    theirs = record({"peer": [{"seconds": 12, "solved": solved}]})
    assert locomotion.speedup(record({"rlrun": ours}), theirs, "peer") == expected


@pytest.mark.parametrize(
    ("first_compiled", "worst"),
    [
        (0, (11.01 / 1.1, 1000)),
        (LENGTHS.index(10_000), (11.1 / 2, 10_000)),
        (len(LENGTHS), (10_001 / 1011, 10**8)),
    ],
)
def test_the_worst_choice_of_engine(first_compiled, worst):
    lines = {"eager": (1, 1e-4), "compiled": (11, 1e-5)}
    assert survey.worst_choice(lines, first_compiled) == pytest.approx(worst)


def test_the_page_holds_the_stored_results():
    page = results.PAGE.read_text(encoding="utf-8")
    assert results.fill(page, results.tables(results.read(results.RESULTS))) == page


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path, tmp_path, tmp_path.parent / "numba")


def test_the_stored_results_are_shown(shell):
    script = results.HERE / "run.py"
    assert "S1" in shell.run(sys.executable, script, "--tables-only", "--alone").output


def test_a_run_is_timed(shell):
    assert timing(Rlrun("eager"), A2C, 400, shell)["rate"] > 0


@pytest.mark.parametrize("name", survey.CASES)
def test_each_surveyed_case_is_a_valid_command_whose_engine_is_probed(shell, name):
    assert 0 <= survey.CASES[name].choice(shell)["first_compiled"] <= len(LENGTHS)


def test_the_unlogged_probe_writes_no_episodes(shell):
    arguments = [*Rlrun("eager").arguments(A2C, 400), "hydra.run.dir=run"]
    folder = shell.run(sys.executable, "-m", "speed.probes", "unlogged", *arguments).folder
    assert len((folder / "run/episodes.csv").read_text().splitlines()) <= 1


def test_reports_are_timed(shell, monkeypatch, capsys):
    folder = launch(
        Rlrun("eager", overrides=("hydra.sweep.dir=sweep",)), sweep(A2C, 8), 400, shell
    ).folder
    monkeypatch.setattr(reports, "REPORTED", [(1, 2, 1, 2)])
    monkeypatch.setattr(reports, "CLOSED", [(1, 2, 1, 2)])
    reports.main(folder / "sweep")
    printed = capsys.readouterr().out
    assert "report" in printed and "closing" in printed
