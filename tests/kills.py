"""Kills runs and sweeps at random moments, resumes them, and compares with uninterrupted ones.

python tests/kills.py [--kills 100] [--seed 0] [SCENARIO ...]
"""

import argparse
import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from rlrun.records.checkpoint import BEST, LATEST, Checkpoint
from rlrun.records.summary import Summary

COMMON = (
    "preset=null network.hidden=[16] env.num_envs=2 env.normalize_obs=true "
    "env.normalize_reward=true optimizer.schedule=linear eval.episodes=2 log.every_steps=101 "
    "checkpoint.every_seconds=0.05 checkpoint.max_time_share=0.3"
)
EAGER, COMPILED = "engine=eager eval.every_steps=700", "engine=compiled eval.every_steps=9000"
REPLAY = "algo.warmup_steps=200 algo.buffer_size=900 algo.batch_size=16 algo.n_steps=3"
SCENARIOS = {
    "ppo_sweep": f"-m algo=ppo seed=range(5) total_steps=6000 algo.batch_size=100 {EAGER}",
    "td3": f"algo=td3 algo.noise=ou total_steps=2000 {REPLAY} {EAGER}",
    "reinforce_sweep": f"-m algo=reinforce seed=range(4) total_steps=10000 {EAGER}",
    "dqn_compiled": f"algo=dqn total_steps=150000 {REPLAY} {COMPILED}",
    "a2c_gymnasium": f"algo=a2c env=acrobot env.backend=gymnasium total_steps=5000 {EAGER}",
    "ddpg": f"algo=ddpg algo.noise=parameter total_steps=1500 {REPLAY} {EAGER}",
    "sac_sweep_compiled": f"-m algo=sac seed=range(4) total_steps=20000 {REPLAY} {COMPILED}",
    "mixed_sweep": f"-m algo=actor_critic,mc_actor_critic seed=0,1,2 total_steps=1500 {EAGER}",
    "stream_ac": f"algo=stream_ac env=pendulum optimizer=adamax total_steps=3000 {EAGER}",
    "crossq": f"algo=crossq total_steps=1500 {REPLAY} {EAGER}",
    "ppo_compiled": f"algo=ppo env=pendulum total_steps=150000 {COMPILED}",
}
MOMENTS = ("training", "writing", "training", "starting", "training", "writing", "interrupt")
KILLS_PER_RUN = 4


def start(*arguments: object) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "rlrun", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, process_group=0)


def launch(scenario: str, folder: Path) -> subprocess.Popen[bytes]:
    words = SCENARIOS[scenario].split()
    key = "hydra.sweep.dir" if "-m" in words else "hydra.run.dir"
    return start(*words, *COMMON.split(), f"{key}={folder}")


def runs(folder: Path) -> list[Path]:
    return sorted(summary.parent for summary in folder.rglob("summary.json"))


def results(folder: Path) -> dict[str, object]:
    """All that must not depend on interruptions, by name. Only timings are left out."""
    found: dict[str, object] = {}
    for run in runs(folder):
        name, summary = run.relative_to(folder), Summary.read(run)
        timings = ("train_seconds", "steps_per_second")
        found[f"{name} summary"] = {k: v for k, v in vars(summary).items() if k not in timings}
        found[f"{name} episodes"] = (run / "episodes.csv").read_bytes()
        found[f"{name} files"] = sorted(file.name for file in (run / LATEST).parent.iterdir())
        for file in (LATEST, BEST):
            for key, array in Checkpoint.open(run / file).arrays().items():
                found[f"{name} {file.stem} {key}"] = array.tobytes()
        found[f"{name} events"] = [
            (event.step, value.SerializeToString())
            for file in run.glob("events.out.tfevents.*")
            for event in LegacyEventFileLoader(str(file)).Load()
            for value in event.summary.value
            if not value.tag.startswith("perf/")
        ]
    return found


def wait_for(process: subprocess.Popen[bytes], condition: Callable[[], object]) -> None:
    while process.poll() is None and not condition():
        time.sleep(0.0005)


def drafts(folder: Path) -> list[Path]:
    return [*folder.glob("checkpoints/*.tmp*"), *folder.glob("*/checkpoints/*.tmp*")]


def beginnings(folder: Path) -> int:
    logs = [*folder.glob("rlrun.log"), *folder.glob("*/rlrun.log")]
    return sum(log.read_text(encoding="utf-8").count("Training from") for log in logs)


def strike(
    process: subprocess.Popen[bytes], folder: Path, moment: str, seconds: float, rng: random.Random
) -> str | None:
    """What became of the blow, or None if the command had ended before it."""
    if moment == "starting":
        wait_for(process, lambda: [*folder.glob(".hydra/hydra.yaml"), *folder.glob("sweep.json")])
        time.sleep(rng.uniform(0, 0.3))
    else:
        before = beginnings(folder)
        wait_for(process, lambda: beginnings(folder) > before)
        time.sleep(rng.uniform(0, seconds / 3))
    if moment == "writing":
        wait_for(process, lambda: drafts(folder))
    if process.poll() is not None:
        return None
    number = (
        rng.choice([signal.SIGINT, signal.SIGTERM]) if moment == "interrupt" else signal.SIGKILL
    )
    # Sometimes the parent alone, whose workers then have to notice by themselves.
    (os.kill if moment == "training" else os.killpg)(process.pid, number)
    if process.wait() == 0:
        return None
    if moment == "interrupt":
        return number.name
    time.sleep(0.2)
    if drafts(folder):
        return "SIGKILL while writing a checkpoint"
    return "SIGKILL while starting" if moment == "starting" else "SIGKILL while training"


def torture(scenarios: Sequence[str], kills: int, seed: int, root: Path) -> Counter[str]:
    """How many blows of each kind landed. Raises if a resumed result differs."""
    rng, moments, landed = random.Random(seed), itertools.cycle(MOMENTS), Counter[str]()
    for attempt, scenario in enumerate(itertools.cycle(scenarios)):
        if landed.total() >= kills:
            break
        reference = root / scenario
        if not reference.exists() and launch(scenario, reference).wait():
            raise RuntimeError(f"{scenario} fails even when left alone")
        seconds = Summary.read(runs(reference)[0]).train_seconds
        folder = root / f"{attempt} {scenario}"
        process = launch(scenario, folder)
        for _ in range(min(KILLS_PER_RUN, kills - landed.total())):
            if not (outcome := strike(process, folder, next(moments), seconds, rng)):
                break
            landed[outcome] += 1
            folder = folder.rename(f"{folder} moved")
            process = start("resume", folder)
        if process.wait():
            raise RuntimeError(f"{scenario} ended with status {process.returncode} when resumed")
        expected, actual = results(reference), results(folder)
        if different := [key for key in expected | actual if expected.get(key) != actual.get(key)]:
            raise RuntimeError(f"{scenario} differs in {', '.join(different[:5])}")
        print(f"{scenario}: identical; {landed.total()} of {kills} kills done", flush=True)
    return landed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    typed = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        landed = torture(typed.scenarios or list(SCENARIOS), typed.kills, typed.seed, Path(root))
    for outcome, count in landed.most_common():
        print(f"{count:4} {outcome}")
    print(f"Every result was identical after {landed.total()} kills.")


if __name__ == "__main__":
    main()
