"""`rlrun report`: which runs it takes, how it groups them, and which files it touches."""

import json
import shlex
import shutil
from unittest.mock import patch
from xml.etree import ElementTree

import pytest
from fake_runs import OLD_SWEEP, fake_run

from rlrun.analysis.gathering import gather
from rlrun.cli import report
from rlrun.errors import Refusal
from rlrun.records.summary import Diagnosis
from rlrun.records.sweep import Listed, SweepIndex


def groups(*roots):
    """[(labels, seeds)], and the notes."""
    configurations, notes = gather(roots)
    found = [
        (each.outcomes[0].labels, [outcome.summary.seed for outcome in each.outcomes])
        for each in configurations
    ]
    return found, notes


def test_an_old_sweep_is_reported_without_torch(rlrun, tmp_path):
    result = rlrun("report", OLD_SWEEP, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0, result.stderr
    assert "torch" not in {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "10 runs of 10 configurations on 2 envs" in result.stdout
    files = list((tmp_path / "report-figures").iterdir())
    assert len(files) == 10
    assert all(ElementTree.parse(file).getroot().tag.endswith("svg") for file in files)


def test_only_runs_that_differ_in_seed_alone_are_grouped(tmp_path):
    fake_run(tmp_path / "a", 1, seed=0)
    fake_run(tmp_path / "b/deeper", 1, seed=1, typed={"workers": 3})
    fake_run(tmp_path / "c", 1, seed=2, typed={"network.kwargs": {"depth": 2}})
    fake_run(tmp_path / "d", 1, seed=3)
    (tmp_path / "d/resumed.json").write_text('{"total_steps": 500}')
    assert groups(tmp_path) == (
        [
            ({"total_steps": "96"}, [0, 1]),
            ({"total_steps": "96", "network.kwargs.depth": "2"}, [2]),
            ({"total_steps": "500"}, [3]),
        ],
        [],
    )


def test_a_sweep_and_a_lone_run_are_named_by_what_was_typed(tmp_path):
    for seed, rate in enumerate((0.1, 0.2)):
        fake_run(tmp_path / f"sweep/{rate}", 1, seed, {"optimizer.lr": rate})
    jobs = [Listed(rate, "", {"optimizer.lr": rate}, f"rlrun {rate}") for rate in ("0.1", "0.2")]
    SweepIndex(["optimizer.lr"], True, jobs).write(tmp_path / "sweep")
    fake_run(tmp_path / "x", 1, typed={"algo.gamma": 0.5})
    outcomes = [each.outcomes[0] for each in gather([tmp_path])[0]]
    assert [(list(o.labels.values()), shlex.split(o.command)[1:]) for o in outcomes] == [
        (["0.1", "0.99"], ["0.1"]),
        (["0.2", "0.99"], ["0.2"]),
        (["0.001", "0.5"], ["--config-path", str(tmp_path / "x/.hydra")]),
    ]


def test_unfinished_and_older_runs_are_diagnosed_by_the_report(tmp_path, monkeypatch):
    monkeypatch.setattr("rlrun.analysis.gathering.diagnose", lambda *_: ["found"])
    for seed, result in enumerate([1, "running", "interrupted"]):
        fake_run(tmp_path / str(seed), result, seed)
    configurations, _ = gather([tmp_path, OLD_SWEEP / "algo=ppo"])
    found = [o.summary.diagnoses for each in configurations for o in each.outcomes]
    assert found == [[], ["found"], ["found"], ["found"]]


def test_a_run_counts_once_and_so_does_a_seed(tmp_path):
    fake_run(tmp_path / "runs/cut", "interrupted")
    fake_run(tmp_path / "runs/whole", 5)
    (tmp_path / "runs/loop").symlink_to(tmp_path / "runs")
    found, (note,) = groups(tmp_path / "runs/whole", tmp_path, tmp_path / "runs")
    assert found == [({"algo": "ppo"}, [0])]
    assert note.startswith(f"Left out {tmp_path / 'runs/cut'}:")


@pytest.mark.parametrize(("confirmed", "warned"), [(9, False), (2, True)])
def test_a_trial_that_leads_without_fresh_seeds_gets_a_warning(tmp_path, confirmed, warned):
    for seed, (rate, result) in enumerate([(0.1, 100), (0.2, 5)]):
        fake_run(tmp_path / str(rate), result, seed, {"optimizer.lr": rate})
    fake_run(tmp_path / "best_of_2/tuned", confirmed, 2, {"optimizer.lr": 0.1})
    jobs = [Listed(rate, "", {"optimizer.lr": rate}, "") for rate in ("0.1", "0.2")]
    SweepIndex(["optimizer.lr"], True, jobs).write(tmp_path)
    (tmp_path / "study.db").touch()
    page = page_of(tmp_path)
    assert f"final return of <b>{max(confirmed, 5)}.00</b> over 1 seed" in page
    assert ("its figure is likely too high" in page) == warned


def page_of(folder):
    """Without its figures, which take most of the time."""
    with patch("rlrun.analysis.report._figures", return_value=[]):
        report.main([str(folder), f"--out={folder / 'report.html'}"])
    return (folder / "report.html").read_text("utf-8")


def test_only_a_swept_key_has_an_edge(tmp_path):
    for steps in (100, 200):
        fake_run(tmp_path / str(steps), steps, typed={"total_steps": steps})
    assert "edge of the grid" not in page_of(tmp_path)
    jobs = [Listed(steps, "", {"total_steps": steps}, "") for steps in ("100", "200")]
    SweepIndex(["total_steps"], True, jobs).write(tmp_path)
    assert "The best total_steps, 200, is at the edge of the grid" in page_of(tmp_path)


def test_advice_is_left_out_if_more_seeds_oppose_it_or_a_lower_row_has_tried_it(tmp_path):
    advice = (
        "optimizer.lr=0.03",
        "optimizer.lr=0.0033",
        "optimizer.lr=0.0033",
        "optimizer.lr=1e-3",
    )
    for seed, override in enumerate(advice):
        found = [Diagnosis("fault", "", override)]
        fake_run(tmp_path / str(seed), 9, seed, {"optimizer.lr": 0.01}, diagnoses=found)
    fake_run(tmp_path / "worse", 1, typed={"optimizer.lr": 0.001})
    page = page_of(tmp_path)
    assert [override in page for override in advice] == [False, True, True, False]


@pytest.mark.parametrize(("seeds", "evaluated"), [(2, False), (10, True)])
def test_the_page_and_its_figures_name_what_they_show(tmp_path, seeds, evaluated):
    for seed in range(seeds):
        fake_run(tmp_path / str(seed), 1 + seed, seed, evaluated=evaluated)
    with patch("rlrun.analysis.figures.curves", return_value=None):
        report.main([str(tmp_path), f"--out={tmp_path / 'report.html'}"])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert ("rank1-interval" in page, "rank1-range" in page) == (seeds == 10, seeds < 10)
    assert ("A bar is" in page, ">95% interval<" in page) == (seeds == 10,) * 2
    assert ("Final evaluation return" in page, "Final training return" in page) == (
        evaluated,
        not evaluated,
    )


@pytest.mark.parametrize(
    ("file", "content", "kept", "notes"),
    [
        (".hydra/config.yaml", b"{", False, 1),
        (".hydra/config.yaml", b"model: resnet", False, 1),
        (".hydra/overrides.yaml", b"3", True, 0),
        ("resumed.json", b"[]", False, 1),
        ("summary.json", b"", False, 1),
        ("summary.json", b"[]", False, 1),
        ("summary.json", {"eval_return_mean": "high"}, False, 1),
        ("summary.json", {"status": "lost"}, False, 1),
        ("summary.json", {"train_return_mean": float("nan")}, True, 0),
        ("episodes.csv", b"step\n1,2\nx\n", True, 1),
        ("episodes.csv", None, True, 1),
        ("events.out.tfevents.rlrun", b"\xff" * 99, True, 0),
        ("events.out.tfevents.rlrun", b"\0" * 99, True, 0),
    ],
)
def test_a_damaged_run_does_not_stop_the_others(tmp_path, file, content, kept, notes):
    for seed in (0, 1):
        fake_run(tmp_path / str(seed), 1, seed)
    path = tmp_path / "1" / file
    if isinstance(content, dict):
        content = json.dumps(json.loads(path.read_text()) | content).encode()
    path.unlink() if content is None else path.write_bytes(content)
    ((_, seeds),), written = groups(tmp_path)
    assert (seeds, len(written)) == ([0, 1] if kept else [0], notes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere is not a folder"),
        (["empty"], "no run to report in empty"),
        (["run", "--out", "run/summary.json"], "ends in .html"),
        (["run", "--out", "mine.html"], "rlrun report did not write it"),
        (["run", "--out", "mine.html/r.html"], "Cannot write"),
    ],
)
def test_refusals_change_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    fake_run(tmp_path / "run", 1)
    (tmp_path / "empty").mkdir()
    (tmp_path / "mine.html").write_text("<p>notes on rlrun report</p>")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(Refusal, match=message):
        report.main(arguments)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_a_new_report_replaces_its_own_figures_and_no_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fake_run(tmp_path / "run", 1)
    fake_run(tmp_path / "waiting", None)
    report.main(["run"])
    shutil.copy("report-figures/cartpole-v1-returns.svg", "report-figures/paper.svg")
    report.main(["waiting"])
    assert [path.name for path in (tmp_path / "report-figures").iterdir()] == ["paper.svg"]
    assert "not started" in (tmp_path / "report.html").read_text("utf-8")
