"""Has a release write the runs that later versions must open, and notes what it makes of them.

With that release's Python: python tests/releases/record.py tests/releases/VERSION

The folder needs a copy of the release's examples/. Runs that it already holds are kept.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import rlrun

TINY = (
    "preset=null engine=eager env.num_envs=2 total_steps=96 log.every_steps=48 eval.episodes=2 "
    "eval.every_steps=null algo.rollout_steps=4"
)
RESIDUAL = "network._target_=residual.Residual network.kwargs.width=4"
COMMANDS = {
    "pixels": "algo=ppo algo.epochs=2 algo.batch_size=8 env.id=catch:Catch-v0 env.kwargs.size=5 "
    "network=cnn network.kwargs.channels=[2] network.hidden=[4] hydra.run.dir=runs/pixels",
    "own_code": "--config-dir my_conf algo=expected_sarsa env=cartpole env.max_episode_steps=10 "
    f"{RESIDUAL} network.hidden=[] hydra.run.dir=runs/own_code",
    "wrapped": "algo=sac algo.warmup_steps=16 algo.batch_size=8 algo.buffer_size=200 env=pendulum "
    "env.backend=gymnasium env.wrappers=[{_target_:gymnasium.wrappers.NormalizeObservation}] "
    f"env.max_episode_steps=10 {RESIDUAL} network.hidden=[4] hydra.run.dir=runs/wrapped",
    "search": "tune --trials 2 --seeds 1 --batch 2 --confirm 2 algo=a2c env.max_episode_steps=10 "
    "network.hidden=[4] workers=1 optimizer.lr=tag(log,interval(1e-4,1e-2)) "
    "hydra.sweep.dir=runs/search",
}
EVALUATE, EXTEND = ("--episodes", "3", "--json"), "total_steps=192"


def users_folder(release, folder):
    """The release's examples, with its runs in runs/."""
    shutil.copytree(release / "examples", folder, dirs_exist_ok=True)
    shutil.copytree(release / "runs", folder / "runs")
    return folder


def last_losses(run):
    """They depend on all that a checkpoint holds: weights, optimizers, replay, envs and streams."""
    curves = rlrun.read_curves(run)
    return {tag: float(curves[tag].values[-1]) for tag in curves if tag.startswith("loss/")}


def without_paths(run, home):
    for file in run.rglob("hydra.yaml"):
        text = file.read_text().replace(f"{home}/my_conf", "my_conf").replace(str(home), ".")
        file.write_text(text.replace(f"{Path(rlrun.__file__).parents[1]}/", ""))
    return run


def record(release, home):
    def command(*words):
        return subprocess.check_output([sys.executable, "-m", "rlrun", *words], cwd=home)

    (release / "runs").mkdir(exist_ok=True)
    runs = users_folder(release, home) / "runs"
    for name, line in COMMANDS.items():
        if not (runs / name).exists():
            command(*line.split(), *TINY.split())
            no_locks = shutil.ignore_patterns(".lock")
            kept = without_paths(runs / name, home)
            shutil.copytree(kept, release / "runs" / name, ignore=no_locks)
    expected = {}
    for run in sorted(file.parent for file in runs.rglob("summary.json")):
        returns = json.loads(command("eval", run, *EVALUATE))["returns"]
        expected[run.relative_to(runs).as_posix()] = {"returns": returns}
    for folder in runs.iterdir():
        if folder.name != "search":
            command("resume", folder, EXTEND)
    for name, figures in expected.items():
        if not name.startswith("search/") and "a3c" not in name:  # whose workers race
            figures["losses"] = last_losses(runs / name)
    (release / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(sys.argv[1]), Path(scratch).resolve())
