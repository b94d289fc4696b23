import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from cli_support import refusal, resolve
from omegaconf import OmegaConf

from rlrun.config import folders, naming
from rlrun.config.composer import Composer
from rlrun.config.overrides import parse

SAFE = re.compile(r"[\w.,=+~-]*[\w]")


def make_run(*lines):
    typed = [parse(line) for line in lines]
    composer = Composer(typed)
    hydra_config = composer.hydra_config(typed)
    return folders.make_run_folder(hydra_config, composer.resolver.resolve(typed))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("algo=ppo", "ppo-cartpole"),
        ("algo=ppo env.id=mine:Maze-v0 optimizer.lr=1e-3", "ppo-Maze-v0-lr=0.001"),
        ("experiment=td0_cartpole network.hidden=[8,8] seed=1", "td0_cartpole-hidden=8x8,seed=1"),
    ],
)
def test_a_runs_name_says_what_was_typed(line, name):
    assert naming.run_name(resolve(line)) == name


def test_thirty_overrides_give_short_safe_distinct_names():
    common = [f"env.kwargs.setting{n}=1" for n in range(27)]
    common += ["env.kwargs.path=/données/a:b/../c*", "network.hidden=[64,64]"]
    lines = [[*common, f"env.kwargs.last={value}"] for value in ("a", "A", "b")]
    resolver = Composer().resolver
    jobs = [resolver.resolve([parse(line) for line in job]) for job in lines]
    swept = [line.partition("=")[0] for line in reversed(lines[0][:-1])] + ["env.kwargs.last"]
    names = [*naming.job_names(jobs, swept), make_run(*lines[0]).name]
    assert len({name.casefold() for name in names}) == 4
    assert all(SAFE.fullmatch(name) and len(name.encode()) < 100 for name in names), names


def test_a_path_in_a_swept_value_makes_no_subfolder():
    jobs = [resolve(f"env.kwargs.file={value}") for value in ("../é/a", "'C:\\\\b'")]
    assert naming.job_names(jobs, ["env.kwargs.file"]) == ["file=.._é_a", "file=C_b"]


def test_launches_in_one_second_get_separate_folders():
    composer = Composer()
    hydra_config, job = composer.hydra_config([]), composer.resolver.resolve([])
    with ThreadPoolExecutor(8) as pool:
        made = [pool.submit(folders.make_run_folder, hydra_config, job) for _ in range(8)]
    assert len({future.result() for future in made}) == 8


def test_a_typed_folder_may_be_empty_but_not_used(tmp_path):
    folder = tmp_path / "mes résultats (1), lr=2"
    folder.mkdir()
    assert make_run(f"hydra.run.dir={folder}", "seed=1") == folder
    assert "not empty" in refusal(make_run, f"hydra.run.dir={folder}", "seed=2")
    assert OmegaConf.load(folder / ".hydra/config.yaml").seed == 1


def test_a_typed_folder_may_interpolate():
    assert make_run("hydra.run.dir=out/${algo.name}-${seed}", "seed=3").as_posix() == "out/a2c-3"


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "outputs").write_text("a file")
    assert "Cannot make outputs" in refusal(make_run)


def test_the_saved_config_reads_back_unchanged():
    line = "env.kwargs.text=\"'1e3'\" env.kwargs.name=é optimizer.lr=1e-5"
    folder = make_run("env.kwargs.text='1e3'", "env.kwargs.name=é", "optimizer.lr=1e-5")
    saved = OmegaConf.to_container(OmegaConf.load(folder / ".hydra/config.yaml"))
    assert saved == resolve(line).config
    assert saved["env"]["kwargs"] == {"text": "1e3", "name": "é"}
