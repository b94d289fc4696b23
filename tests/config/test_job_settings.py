"""Each job gets its own interpolations and variables, also when its stored config is used again."""

import os
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from cli_support import plan, refusal, resolve, write_files

import rlrun
from rlrun.config import folders, stored
from rlrun.config.composer import Composer, hydra_errors_as_refusals
from rlrun.config.overrides import parse
from rlrun.config.saved import open_run
from rlrun.records.sweep import SweepIndex
from rlrun.tune.experiment import write_experiment
from rlrun.tune.space import Space

TINY = (
    *("env.id=reporting_env:Reporting-v0", "preset=null", "network.hidden=[]", "total_steps=8"),
    *("eval.episodes=1", "engine=eager", "device=cpu"),
)
LOG_DIR = "env.kwargs.log_dir=${hydra:runtime.output_dir}"
FILES = {
    "experiment/one": "hydra: {job: {env_set: {PAY: 1}}}\n",
    "experiment/two": "hydra: {job: {env_set: {PAY: 2}}}\n",
    "experiment/seeded": "hydra: {job: {env_set: {PAY: '${seed}'}}}\n",
    "experiment/grid": "hydra: {sweeper: {params: {optimizer.lr: '0.1,0.2'}}}\n",
    "experiment/same_grid": "defaults: [grid]\nseed: 5\n",
    "experiment/plain": "seed: 6\n",
    "experiment/basic": "defaults: [override /hydra/launcher: basic]\n",
    "experiment/moving": "hydra: {job: {chdir: true}}\n",
    "experiment/even_rates": "optimizer: {lr: 0.5, critic_lr: 0.5, critic_lr_scale: 1}\n",
}


@pytest.fixture(autouse=True)
def conf(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PAY", raising=False)
    return write_files(tmp_path / "conf", FILES)


def config_of(folder):
    return yaml.safe_load(Path(folder, ".hydra/config.yaml").read_text())


def make_run(*lines, **places):
    """A run's folder, without the training."""
    typed = [parse(line) for line in lines]
    with hydra_errors_as_refusals():
        composer = Composer(typed, **places)
        return folders.make_run_folder(
            composer.hydra_config(typed), composer.resolver.resolve(typed)
        )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("${hydra:runtime.choices.algo}", ["a2c", "ppo"]),
        ("${hydra:runtime.choices.preset}", ["a2c/cartpole", "ppo/cartpole"]),
        ("${hydra:job.num}", [0, 1]),
        ("${hydra.job.id}", ["0", "1"]),
        ("${hydra:job.override_dirname}", ["algo=a2c", "algo=ppo"]),
        ("${optimizer.critic_lr}", [0.0015, 0.001]),
    ],
)
def test_each_job_interpolates_its_own_values(source, expected):
    lines = [
        f"env.kwargs.x={source}",
        "hydra.job.config.override_dirname.exclude_keys=[env.kwargs.x]",
    ]
    resolver = Composer().resolver
    jobs = [
        resolver.resolve([*map(parse, [f"algo={algo}", *lines])], number=number)
        for number, algo in enumerate(["a2c", "ppo"])
    ]
    assert [job.values["env.kwargs"]["x"] for job in jobs] == expected


def test_all_jobs_get_one_time():
    first, second = (resolve(f"seed={seed} env.kwargs.at=${{now:%S.%f}}") for seed in (0, 1))
    assert first.values["env.kwargs"] == second.values["env.kwargs"]


@pytest.mark.parametrize("launcher", ["fused", "basic"])
def test_each_job_of_a_sweep_writes_to_its_own_folder(tmp_path, launcher):
    swept = ("seed=4,5", "env.kwargs.note=${hydra:job.num}", "+hydra.job.env_set.PAY=3")
    sweep = rlrun.train_sweep(*TINY, LOG_DIR, *swept, f"hydra/launcher={launcher}", "workers=1")
    for number, run in enumerate(sweep.runs):
        assert (run.folder / "note.txt").read_text() == str(number)
        assert config_of(run)["env"]["kwargs"] == {"log_dir": str(run.folder), "note": number}
        assert run.summary.eval_return_mean == 3
    command = shlex.split(SweepIndex.read(sweep.folder).jobs[1].command)
    again = resolve(shlex.join(command[1:]))
    assert (again.values["env.kwargs"]["note"], again.variables) == (1, {"PAY": "3"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["conf", "outputs"]


def test_jobs_that_differ_only_in_their_folder_are_one():
    assert len(plan(shlex.join([*TINY, LOG_DIR, "seed=1,1,2"]))) == 2


def test_a_run_has_its_variables_and_the_caller_does_not(conf):
    run = rlrun.train(*TINY, "experiment=seeded", "seed=7", LOG_DIR, config_dir=conf)
    assert run.summary.eval_return_mean == 7
    assert "PAY" not in os.environ
    assert stored.read_variables(run.folder) == {"PAY": "7"}

    again = make_run("seed=8", config_path=str(run.folder / ".hydra"))
    assert stored.read_variables(again) == {"PAY": "8"}
    assert config_of(again)["env"]["kwargs"] == {"log_dir": str(again.absolute())}


def test_swept_experiments_may_share_a_grid(conf):
    sweep = rlrun.train_sweep(*TINY, "experiment=grid,same_grid", "workers=1", config_dir=conf)
    found = {(config_of(run)["seed"], config_of(run)["optimizer"]["lr"]) for run in sweep.runs}
    assert found == {(0, 0.1), (0, 0.2), (5, 0.1), (5, 0.2)}


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("experiment=one,two", "hydra.job.env_set.PAY differs"),
        ("experiment=plain,one", "hydra.job.env_set.PAY differs"),
        ("experiment=seeded seed=0,1", "hydra.job.env_set.PAY differs"),
        ("seed=0,1 +hydra.job.env_set.AT=${hydra:runtime.output_dir}", "env_set.AT differs"),
        ("hydra.job.env_copy=[PAY]", "hydra.job.env_copy names PAY"),
        ("experiment=plain,grid", "hydra.sweeper.params"),
        ("experiment=plain,basic", "hydra.launcher"),
        ("experiment=moving,moving", "hydra.job.chdir"),
        ("seed=0,1 hydra.sweep.dir=at${seed}", "hydra.sweep.dir differs"),
        ("hydra.sweep.dir=${hydra:runtime.output_dir}/a", "hydra.sweep.dir decides"),
        ("env.kwargs.note=${hydra:sweep.dir}", "hydra.sweep.dir has no value"),
        ("env.kwargs.note=${hydra:job.nun}", "hydra.job.nun has no value"),
    ],
)
def test_what_cannot_be_right_for_each_job_is_refused(tmp_path, conf, line, name):
    assert name in refusal(lambda: rlrun.train_sweep(*TINY, *line.split(), config_dir=conf))
    assert list(tmp_path.iterdir()) == [conf]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("eval.episodes=0", "eval.episodes=0"),
        ("experiment=seeded", "hydra.job.env_set.PAY differs"),
        ("experiment=one,two", "hydra.job.env_set.PAY differs"),
        ("experiment=grid", "hydra.sweeper.params"),
        ("env.kwargs.note=${hydra:job.num}", "${hydra:job.num}"),
        ("env.kwargs.note=${now:%H}", "${now:%H}"),
    ],
)
def test_what_a_search_refuses(conf, line, name):
    assert name in refusal(Space, [*TINY, "algo.gamma=0.5,0.6", line], str(conf))


def test_a_searchs_winner_keeps_its_variables_and_interpolations(tmp_path, conf):
    lines = [*TINY, "experiment=two", LOG_DIR, "env.kwargs.note=${seed}", "algo.gamma=0.5,0.6"]
    space = Space(lines, str(conf))
    write_experiment(space, space.resolve(["algo.gamma=0.6"]), tmp_path, "won", "")
    folder = make_run("experiment=won", "seed=9", config_dir=str(tmp_path))
    assert config_of(folder)["env"]["kwargs"] == {"log_dir": str(folder.absolute()), "note": 9}
    assert stored.read_variables(folder) == {"PAY": "2"}


@pytest.mark.parametrize(
    ("first", "change"),
    [
        ("algo=a2c", "optimizer.lr=0.001"),
        ("algo=a2c", "optimizer.critic_lr_scale=7"),
        ("optimizer.critic_lr=0.0015", "optimizer.lr=0.001"),
        ("experiment=even_rates", "optimizer.lr=0.001"),
        ("eval.every_steps=${total_steps} env.kwargs.name=${hydra:job.name}-${seed}", "seed=2"),
        ("eval.every_steps=${total_steps} env.kwargs.text='\\${seed}'", "total_steps=77"),
    ],
)
def test_a_stored_config_changes_as_its_command_would_have(conf, first, change):
    folder = make_run(*first.split(), config_dir=str(conf))
    repeated = make_run(config_path=str(folder / ".hydra"))
    assert config_of(repeated) == config_of(folder)
    changed = make_run(change, config_path=str(repeated / ".hydra"))
    assert config_of(changed) == resolve(shlex.join([*first.split(), change]), conf).config


def test_a_stored_config_keeps_what_came_from_outside_and_what_was_edited(monkeypatch):
    monkeypatch.setenv("PAY", "then")
    folder = make_run("env.kwargs.name=${oc.env:PAY}-${seed}", "algo=a2c")
    monkeypatch.delenv("PAY")
    file = folder / ".hydra/config.yaml"
    file.write_text(file.read_text().replace("critic_lr: 0.0015", "critic_lr: 0.25"))
    config = config_of(make_run("seed=1", "optimizer.lr=0.5", config_path=str(file.parent)))
    assert (config["env"]["kwargs"], config["optimizer"]["critic_lr"]) == ({"name": "then-1"}, 0.25)


@pytest.mark.parametrize(
    ("typed", "rate"),
    [("seed=0", 0.5), ("optimizer.critic_lr=0.001", 0.001), ("optimizer={critic_lr:1e-3}", 0.001)],
)
def test_the_critics_rate_in_a_folder_of_the_first_format(tmp_path, typed, rate):
    old = Path(__file__).parents[1] / "releases/0.2.0/runs/sweep/algo=ppo/.hydra"
    copy = shutil.copytree(old, tmp_path / ".hydra")
    with (copy / "overrides.yaml").open("a") as file:
        print(f"- {typed}", file=file)
    config = config_of(make_run("optimizer.lr=0.5", config_path=str(copy)))
    assert config["optimizer"]["critic_lr"] == rate


def test_a_run_that_was_moved_opens_with_its_variables_and_its_new_folder(tmp_path, monkeypatch):
    run = rlrun.train(*TINY, LOG_DIR, "+hydra.job.env_set.PAY=4")
    folder = run.folder.rename(tmp_path / "moved")
    rlrun.load_policy(folder)
    assert "PAY" not in os.environ
    monkeypatch.setenv("PAY", "0")
    saved = open_run(folder)
    assert (os.environ["PAY"], saved.settings.env.kwargs) == ("4", {"log_dir": str(folder)})
    assert saved.checkpoint() is not None
