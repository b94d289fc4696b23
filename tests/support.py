"""Plans, trains and reads runs in process. Nothing here depends on a preset."""

import csv
from collections import defaultdict
from contextlib import closing, contextmanager
from dataclasses import fields
from functools import cache

from gymnasium.spaces import Discrete
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from rlrun.config.composer import Composer, hydra_errors_as_refusals
from rlrun.config.overrides import parse
from rlrun.launch.planning import plan_jobs
from rlrun.registry import TRAINERS
from rlrun.settings import Job
from rlrun.training.chunk import Chunk
from rlrun.training.loop import train
from rlrun.training.starting import start_routine, start_workers

# A3C's workers race with one another, so it is neither fused nor reproducible.
FUSED = [algo for algo in TRAINERS if algo != "a3c"]

SMALL = {
    "rollout_steps": 4,
    "epochs": 2,
    "batch_size": 8,
    "warmup_steps": 16,
    "buffer_size": 1000,
    "target_every_updates": 3,
    "workers": 2,
}


@cache
def _resolver(config_dir):
    return Composer(config_dir=config_dir and str(config_dir)).resolver


def plan(*overrides, config_dir=None):
    """The checked `.settings` and `.spec` of `rlrun OVERRIDES`. A key's last value counts."""
    last = {override.partition("=")[0]: override for override in overrides}
    with hydra_errors_as_refusals():
        return plan_jobs(_resolver(config_dir), [list(map(parse, last.values()))])[0]


def has(algo, setting):
    return setting in {field.name for field in fields(TRAINERS[algo].Settings)}


def takes(algo, space_class):
    return space_class in TRAINERS[algo].actions


def where_used(algo, **values):
    """Overrides for those of these `algo.*` settings that the algorithm has."""
    return [f"algo.{key}={value}" for key, value in values.items() if has(algo, key)]


def quick(algo, probe=None, continuous=None):
    """Overrides for a tiny eager run that makes several updates of every kind.

    The env is CartPole or Pendulum, cut at 10 steps, or else the named class of `probe_envs`.
    Actions are discrete if the algorithm takes such. For a probe that is no `Choice`, and so has
    no continuous form, pass `continuous=False`.
    """
    if continuous is None:
        continuous = not takes(algo, Discrete)
    if probe is None:
        env = [f"env={'pendulum' if continuous else 'cartpole'}", "env.max_episode_steps=10"]
    else:
        env = [f"env.id=probe_envs:{probe}-v0", *["env.kwargs.continuous=true"] * continuous]
    return [
        *(f"algo={algo}", "preset=null", *env, *where_used(algo, **SMALL)),
        *("network.hidden=[8]", "env.num_envs=2", "total_steps=96", "log.every_steps=32"),
        *("eval.episodes=2", "eval.every_steps=null", "engine=eager", "device=cpu"),
    ]


def chunk_of(plans, folders=None):
    """The plans as the members of one chunk."""
    jobs = tuple(
        Job(each.settings, each.resolved.config, folder)
        for each, folder in zip(plans, folders or [None] * len(plans), strict=True)
    )
    return Chunk(jobs, plans[0].spec, len(jobs), plans[0].settings.engine)


@contextmanager
def started(*plans):
    """A routine that is ready to `advance`, with one member for each plan. It writes no files."""
    chunk = chunk_of(plans)
    with closing(start_routine(chunk, print)[0]) as routine:
        start_workers(routine, chunk)
        yield routine


class Silent:
    """An observer that never interrupts."""

    def progress(self, folder, steps, mean_return):
        pass

    def note(self, text):
        print(text)

    def should_stop(self):
        return False


def trained(parent, *plans):
    """Train the plans as one chunk. Their summaries; their folders are parent/0, parent/1, ..."""
    folders = [parent / str(slot) for slot in range(len(plans))]
    for folder in folders:
        folder.mkdir(parents=True)
    return train(chunk_of(plans, folders), Silent())


def _logged(folder, kind):
    points = defaultdict(list)
    for file in sorted(folder.glob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                if value.HasField(kind):
                    points[value.tag].append((event.step, getattr(value, kind)))
    return dict(points)


def scalars(folder):
    """{tag: [(step, value), ...]} in the order written, read by TensorBoard's own loader."""
    return _logged(folder, "simple_value")


def histograms(folder):
    """{tag: [(step, HistogramProto), ...]}"""
    return _logged(folder, "histo")


def episodes(folder):
    """The rows of episodes.csv, each a dict of numbers."""
    with (folder / "episodes.csv").open(newline="", encoding="utf-8") as file:
        return [{key: float(text) for key, text in row.items()} for row in csv.DictReader(file)]
