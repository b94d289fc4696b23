"""The real command: what it prints, what it leaves on disk, and how it exits."""

import csv
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
from cli_support import write_files
from omegaconf import OmegaConf

from rlrun.config import files
from rlrun.records.summary import Summary
from rlrun.registry import TRAINERS

SHORT = ("total_steps=256", "engine=eager", "eval.episodes=2")
REPORT_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


def split_stderr(result):
    """The imported modules, and the other lines."""
    lines = result.stderr.splitlines()
    imports = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}
    assert "rlrun.cli.main" in imports
    return imports, [line for line in lines if not line.startswith("import time:")]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--help", "rlrun -m optimizer.lr="),
        ("--version", f"rlrun {version('rlrun')}"),
        ("list", "Actions: Discrete, Box"),
        ("cache", "MiB of at most"),
        ("--cfg job --resolve optimizer=sgd optimizer.lr=0.5", "critic_lr: 0.5"),
        ("--cfg hydra", "FusedLauncher"),
        ("--info defaults algo=a2c", "preset/a2c/cartpole"),
        ("-sc query=bash", "algo.clip_range="),
    ],
)
def test_questions_are_answered_without_torch(rlrun, tmp_path, line, expected):
    result = rlrun(*line.split(), env=REPORT_IMPORTS | {"COMP_LINE": "rlrun algo=ppo algo.cl"})
    imports, messages = split_stderr(result)
    assert (result.returncode, messages) == (0, [])
    assert expected in result.stdout
    assert "torch" not in imports
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "nearest"),
    [
        ("algo.gama=0.9", "algo.gamma"),
        ("env=cartpol", "cartpole"),
        ("seed=1,2 -m env.id=CartPole-v1,Pendulm-v1", "Pendulum-v1"),
        ("hydra.run.dri=here", "hydra.run.dir"),
        ("--multyrun", "--multirun"),
        ("lst", "list"),
    ],
)
def test_a_typo_gets_one_line_and_no_folder(rlrun, tmp_path, line, nearest):
    result = rlrun(*line.split(), env=REPORT_IMPORTS)
    imports, (message,) = split_stderr(result)
    assert result.returncode == 2
    assert nearest in message
    assert "torch" not in imports
    assert not list(tmp_path.iterdir())


def test_one_bad_job_stops_a_sweep_before_any_folder(rlrun, tmp_path):
    result = rlrun("-m", "algo.gamma=0.9,1.5")
    assert result.returncode == 2
    assert "algo.gamma=1.5" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", TRAINERS)
def test_an_algos_comment_lists_its_trainers_action_spaces(name):
    listed = files.actions(files.CONF / f"algo/{name}.yaml")
    assert set(listed) == {space.__name__ for space in TRAINERS[name].actions}


def test_a_run_can_be_repeated_from_its_hydra_folder(rlrun, tmp_path):
    first = rlrun("algo=a2c", "seed=3", "optimizer=sgd", *SHORT)
    (folder,) = (tmp_path / "outputs").iterdir()
    assert first.returncode == 0
    assert f"outputs/{folder.name}" in first.stdout.splitlines()[-1]
    assert "\x1b" not in first.stdout
    assert OmegaConf.load(folder / ".hydra/overrides.yaml")[:2] == ["algo=a2c", "seed=3"]

    again = rlrun("--config-path", folder / ".hydra", "hydra.run.dir=a [red]second")
    assert "a [red]second" in again.stdout
    for file in ("episodes.csv", ".hydra/config.yaml"):
        assert (tmp_path / "a [red]second" / file).read_text() == (folder / file).read_text()


def test_a_terminal_gets_a_bar(rlrun):
    terminal = {"FORCE_COLOR": "1", "TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "100"}
    result = rlrun("experiment=td0_cartpole", env=terminal)
    assert "━" in result.stdout
    assert "mean actor gradient norm  1.9610" in result.stdout


def test_training_outlives_the_reader_of_its_output(tmp_path):
    command = [sys.executable, "-m", "rlrun", "hydra.run.dir=run", *SHORT]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert Summary.read(tmp_path / "run").status == "finished"


@pytest.mark.parametrize("launcher", ["fused", "basic"])
def test_a_sweep_ends_with_a_ranking(rlrun, tmp_path, launcher):
    arguments = ("optimizer.lr=0,3e-2", "-m", "seed=range(2)", f"hydra/launcher={launcher}")
    result = rlrun(*arguments, "preset=null", *SHORT)
    assert result.returncode == 0, result.stderr
    (root,) = (tmp_path / "outputs").iterdir()
    names = [f"lr={lr},seed={seed}" for lr in (0.0, 0.03) for seed in (0, 1)]
    assert sorted(path.name for path in root.iterdir() if path.is_dir()) == ["_mean", *names]
    config = OmegaConf.load(root / names[3] / ".hydra/config.yaml")
    assert (config.seed, config.optimizer.critic_lr) == (1, 0.03)

    rows = list(csv.DictReader((root / "results.csv").read_text().splitlines()))
    returns = [Summary.read(root / name).eval_return_mean for name in names]
    expected = sorted([(sum(returns[:2]) / 2, "0.0"), (sum(returns[2:]) / 2, "0.03")], reverse=True)
    assert [(float(row["iqm"]), row["optimizer.lr"]) for row in rows] == expected
    assert f"Repeat the best: {rows[0]['command']}\n" in result.stdout
    commands = {row["optimizer.lr"]: shlex.split(row["command"]) for row in rows}
    assert commands["0.03"] == ["rlrun", "optimizer.lr=0.03", "preset=null", *SHORT]


def test_an_experiment_can_hold_a_sweep(rlrun, tmp_path):
    text = """\
hydra:
  mode: MULTIRUN
  sweep: {dir: here, subdir: "${hydra.job.num}"}
  sweeper: {params: {env: "cartpole,acrobot"}}
"""
    write_files(tmp_path / "conf", {"experiment/grid": text})
    arguments = ("--config-dir", "conf", "experiment=grid", *SHORT)
    result = rlrun(*arguments)
    assert OmegaConf.load(tmp_path / "here/1/.hydra/config.yaml").env.id == "Acrobot-v1"
    assert result.stdout.count("Repeat the best: rlrun --config-dir conf hydra.mode=RUN") == 2

    results = (tmp_path / "here/results.csv").stat().st_mtime_ns
    again = rlrun(*arguments)
    assert (again.returncode, "not empty" in again.stderr) == (2, True)
    assert (tmp_path / "here/results.csv").stat().st_mtime_ns == results
