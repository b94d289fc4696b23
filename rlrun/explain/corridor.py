"""A corridor run, trained once more from its config and seed, step by step."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlrun.algos.feeds import Rollouts
from rlrun.algos.trainer import Appraisal
from rlrun.envs.corridor import CELLS, EXIT, RIGHT, STEP_REWARD, Corridor, exact_values
from rlrun.envs.lookup import find_registration
from rlrun.envs.make import inspect_env
from rlrun.explain.steps import EnvStep, appraise, callback_wrapper, rounded, td_terms
from rlrun.models.distributions import Categorical
from rlrun.records.curves import Curves
from rlrun.settings import Job, RunSettings
from rlrun.training.chunk import Chunk
from rlrun.training.learner import Learner
from rlrun.training.routines import Routine
from rlrun.training.starting import start_routine

# The replay ends with the round that passes any of these, which bound its time and the page's size.
MAX_SHOWN_STEPS, MAX_ENV_STEPS, MAX_UPDATES = 20_000, 500_000, 4_000
DELTA_TAG = "td_delta/mean"
DELTA_TOLERANCE = 1e-4  # engines and a sweep's wider tensors round differently


@dataclass(frozen=True)
class Agreement:
    """How the replay compares with the run's own records."""

    episodes: int  # rows of episodes.csv that it repeats
    points: int  # logged means of the TD error that it repeats
    parts_at: int | None  # the first step at which a record differs


@dataclass(frozen=True)
class Replay:
    trace: dict[str, Any]
    steps: int  # over all the envs
    agreement: Agreement
    learns_from_each_step: bool  # an update follows every step, and has no other sample


def can_replay(settings: RunSettings) -> bool:
    """The exact values are those of the plain corridor, which a wrapper could change."""
    entry = f"{Corridor.__module__}:{Corridor.__name__}"
    plain = find_registration(settings.env.id).entry_point == entry and not settings.env.wrappers
    return plain and _appraise_cells(Learner([settings], inspect_env(settings.env))) is not None


def replay(folder: Path, settings: RunSettings, steps: int) -> Replay:
    """Up to the `steps` that the run made. A3C's first worker trains alone."""
    curves = Curves.read(folder)
    logged = set(curves[DELTA_TAG].steps.tolist()) if DELTA_TAG in curves else set()
    walk = _Walk(settings.seed)
    episodes: list[tuple[int, float, int]] = []
    deltas: dict[int, float] = {}
    made = updates = 0
    with closing(_start(settings, walk)) as routine:
        walk.note_table(routine.learner)
        limit = min(steps, MAX_ENV_STEPS)
        while made < limit and walk.shown < MAX_SHOWN_STEPS and updates < MAX_UPDATES:
            routine.advance()
            made = int(routine.member_steps[0, 0])
            episodes += [episode[1:] for episode in routine.take_episodes()]
            updates += _updates(routine, settings, made)
            if made in logged:
                mean = routine.metrics.take(0).get(DELTA_TAG)
                deltas[made] = mean if isinstance(mean, float) else np.nan
            walk.note_round(routine.learner)
            if routine.metrics.faulty or routine.collector.envs.errors:  # it diverged
                break
    held = min(made, MAX_SHOWN_STEPS * settings.env.num_envs)
    agreement = _compare(curves, episodes, deltas, min(made, steps))
    alone = routine.learner.trainer.feed() == Rollouts(steps=1) and settings.env.num_envs == 1
    return Replay(walk.trace(), held, agreement, alone)


def _start(settings: RunSettings, walk: "_Walk") -> Routine:
    env = replace(
        settings.env, backend="gymnasium", wrappers=(callback_wrapper(walk.on_reset, walk.on_step),)
    )
    job = Job(replace(settings, env=env, device="cpu"), {}, Path())
    return start_routine(Chunk((job,), inspect_env(env), 1, "eager"), print)[0]


def _updates(routine: Routine, settings: RunSettings, made: int) -> int:
    warming_up = made < settings.algo.fixed.get("warmup_steps", 0)
    return 0 if warming_up else int(routine.calls_per_round["update"])


def _appraise_cells(learner: Learner) -> Appraisal | None:
    return appraise(learner, torch.eye(CELLS))


class _Walk:
    """The steps of the run's first env, and the table that each round of training leaves."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.env: gym.Env | None = None
        self.cell = self.shown = 0
        self.round: list[tuple[int, EnvStep]] = []
        self.steps: dict[str, list[Any]] = defaultdict(list)
        self.tables: list[dict[str, Any]] = []

    def on_reset(self, env: gym.Env, obs: int, seed: int | None) -> None:
        if self.env is None and seed == self.seed:
            self.env = env
        if env is self.env:
            self.cell = obs

    def on_step(self, env: gym.Env, step: EnvStep) -> None:
        if env is self.env:
            self.round.append((self.cell, step))
            self.cell = step.next_obs

    def note_round(self, learner: Learner) -> None:
        """Its steps are judged by the table from before its update."""
        cells, steps = [cell for cell, _ in self.round], [step for _, step in self.round]
        if not steps:
            return
        actions, reached = [int(s.action) for s in steps], [int(s.next_obs) for s in steps]
        seen, before = self.appraisal, len(self.tables) - 1
        value = seen.value[0, cells] if seen.q is None else seen.q[0, cells, actions]
        terms = td_terms(learner, steps, value, seen.bootstrap[0, reached])
        self.note_table(learner)
        columns: dict[str, list[Any]] = {
            **terms,
            "cell": cells,
            "action": actions,
            "next": reached,
            "ending": [step.ending for step in steps],
            "table": [before] * (len(steps) - 1) + [len(self.tables) - 1],
        }
        for name, column in columns.items():
            self.steps[name] += column
        self.shown += len(steps)
        self.round = []

    def note_table(self, learner: Learner) -> None:
        seen = _appraise_cells(learner)
        assert seen is not None
        self.appraisal = seen
        table = _table(learner, seen)
        if not self.tables or table != self.tables[-1]:
            self.tables.append(table)

    def trace(self) -> dict[str, Any]:
        steps = {name: column[:MAX_SHOWN_STEPS] for name, column in self.steps.items()}
        return {"cells": CELLS, "steps": steps, "tables": self.tables}


def _table(learner: Learner, seen: Appraisal) -> dict[str, Any]:
    """For each cell but the exit. Without a policy, the best action has all the chance."""
    gamma = learner.trainer.settings.gamma.item()
    unit = learner.scale_reward(torch.tensor([[STEP_REWARD]])).item() / STEP_REWARD
    if isinstance(seen.policy, Categorical):
        right = seen.policy.log_probs[0, :, 0, RIGHT].exp()
    else:
        right = (learner(torch.eye(CELLS).unsqueeze(0)).flatten() == RIGHT).float()
    table = {"value": seen.value[0], "right": right, "best": unit * exact_values(1, gamma)[0]}
    # Undiscounted, a policy that never leaves has no finite value.
    if seen.q is None and (right[:EXIT] > (1e-3 if gamma == 1 else -1)).all():
        table["own"] = unit * exact_values(right.numpy(), gamma)[0]
    return {name: rounded(row[:EXIT], 5) for name, row in table.items()}


def _compare(
    curves: Curves, episodes: list[tuple[int, float, int]], deltas: dict[int, float], steps: int
) -> Agreement:
    recorded = curves.episodes[["step", "return", "length"]].tolist()
    ours, theirs = ([row for row in rows if row[0] <= steps] for rows in (episodes, recorded))
    same = next(
        (n for n, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b),
        min(len(ours), len(theirs)),
    )
    differing = [row[0] for row in ours[same : same + 1] + theirs[same : same + 1]]
    logged = dict(zip(*curves[DELTA_TAG], strict=True)) if deltas else {}
    differing += [
        step
        for step, mean in deltas.items()
        if not np.isclose(mean, logged[step], DELTA_TOLERANCE, DELTA_TOLERANCE)
    ]
    parts_at = min(differing, default=None)
    end = parts_at or np.inf
    rows = sum(row[0] < end for row in ours[:same])
    return Agreement(rows, sum(step < end for step in deltas), parts_at)
