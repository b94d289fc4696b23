"""The command line's steps, in process, and a small config folder with known values."""

import shlex
from functools import cache
from pathlib import Path

import pytest

from rlrun.config.composer import Composer, hydra_errors_as_refusals
from rlrun.config.overrides import expand, parse, refuse_sweeps
from rlrun.config.resolver import Resolved, refuse_unused
from rlrun.errors import Refusal
from rlrun.launch.planning import Plan, plan_jobs

# Made-up algos and presets, so that tuning the real ones changes no expectation here.
FILES = {
    "algo/toy": "# A toy.\n# Actions: Discrete, Box\nname: toy\ngamma: 0.1\nknob: 1\n",
    "algo/boxy": "# Continuous only.\n# Actions: Box\nname: boxy\ngamma: 0.1\n",
    "preset/toy/general": "total_steps: 11\nalgo: {gamma: 0.2}\noptimizer: {lr: 0.2}\n",
    "preset/toy/cartpole": """\
# @package _global_
defaults: [override /optimizer: rmsprop, override /network: shared]
total_steps: 22
algo: {gamma: 0.3}
env: {num_envs: 3}
network: {hidden: [3]}
optimizer: {lr: 0.3, critic_lr_scale: 2, alpha: 0.3}
""",
    "preset/toy/pendulum": "total_steps: 33\n",
    "experiment/mine": """\
# @package _global_
defaults: [override /algo: toy]
algo: {gamma: 0.4, knob: 4}
network: {activation: relu}
optimizer: {schedule: cosine}
""",
}


def write_files(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        file = folder / f"{name}.yaml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    return folder


_built_in = cache(Composer)


def _composer(typed, config_dir: Path | None) -> Composer:
    """Reading the files takes most of a test's time, and the built-in ones never change."""
    if config_dir or any(override.is_hydra_override() for override in typed):
        return Composer(typed, config_dir and str(config_dir))
    return _built_in()


def resolve(line: str, config_dir: Path | None = None) -> Resolved:
    typed = [parse(word) for word in shlex.split(line)]
    with hydra_errors_as_refusals():
        refuse_sweeps(typed)
        job = _composer(typed, config_dir).resolver.resolve(typed)
    refuse_unused([job])
    return job


def plan(line: str, config_dir: Path | None = None) -> list[Plan]:
    """The jobs of `rlrun -m LINE`."""
    typed = [parse(word) for word in shlex.split(line)]
    with hydra_errors_as_refusals():
        composer = _composer(typed, config_dir)
        swept = [override for override in typed if override.is_sweep_override()]
        return plan_jobs(composer.resolver, expand(typed, composer), swept)


def refusal(step, *arguments) -> str:
    with pytest.raises(Refusal) as caught:
        step(*arguments)
    message = str(caught.value)
    assert "\n" not in message
    return message
