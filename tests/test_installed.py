"""rlrun as users install it, away from this checkout."""

import os
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PIP = (sys.executable, "-m", "pip")


def run(*words, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(source, folder):
    """The `rlrun` of a new venv, which borrows the dependencies from this one."""
    venv.create(folder, symlinks=True)
    run(*PIP, "--python", folder, "install", "--no-deps", source, cwd=folder)
    # Python does not follow the .pth files of such a folder, and so never finds the checkout.
    (site,) = folder.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(str(Path(find_spec("torch").origin).parents[1]))
    return folder / "bin" / "rlrun"


@pytest.mark.slow
def test_the_wheel_trains_reports_and_explains(tmp_path):
    run(*PIP, "wheel", "--no-deps", ROOT, cwd=tmp_path)
    command = installed(*tmp_path.glob("rlrun-*.whl"), tmp_path / "venv")

    def rlrun(line):
        return run(command, *line.split(), cwd=tmp_path)

    sources = rlrun("--cfg hydra")
    assert "site-packages/rlrun/conf" in sources and f"{ROOT}/conf" not in sources
    assert "2 finished" in rlrun("-m experiment=td0_cartpole seed=0,1 hydra.sweep.dir=sweep")
    assert "2 runs" in rlrun("report sweep")
    rlrun("explain sweep/seed=0 --frames 2 --out episode.html")
    rlrun("experiment=corridor total_steps=200 hydra.run.dir=corridor")
    rlrun("explain corridor --out corridor.html")
    for page in ("report", "episode", "corridor"):
        assert "<script" in (tmp_path / f"{page}.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_an_install_from_git_brings_its_configs_and_its_launcher(tmp_path):
    command = installed(f"git+{ROOT.as_uri()}", tmp_path / "venv")
    assert "2 finished" in run(command, "-m", "experiment=td0_cartpole", "seed=0,1", cwd=tmp_path)
