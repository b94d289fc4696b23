"""One job's side of the loop: its episodes, its periods, its records and how it ends."""

import math
from collections import deque
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from rlrun.algos.trainer import Trainer
from rlrun.envs.interface import EnvSpec
from rlrun.records.checkpoint import LATEST, Checkpoint, remove_leftovers
from rlrun.records.summary import Figures, Status, Summary
from rlrun.records.writer import RunWriter, library_versions
from rlrun.settings import Job
from rlrun.training.faults import Fault
from rlrun.training.pooling import Pool

FIRST_RETURNS = 100


@dataclass
class History:
    """What a member remembers of its run, beyond its summary."""

    smoothed_return: float
    first_returns: list[float] = field(default_factory=list)
    logged_steps: int = 0
    logged_seconds: float = 0.0
    evaluated_steps: int = 0
    best_return: float | None = None
    actor_steps: float = 0.0
    actor_grad_norm_sum: float = 0.0


def next_multiple(steps: int, period: int | None) -> float:
    """Periods count from zero, not from the step on which the last one was noticed."""
    return math.inf if period is None else (steps // period + 1) * period


class Member:
    def __init__(self, job: Job, spec: EnvSpec, slot: int) -> None:
        self.job, self.settings, self.folder, self.slot = job, job.settings, job.folder, slot
        solved = self.settings.solved
        self.threshold = spec.reward_threshold if solved.threshold is None else solved.threshold
        self.summary = Summary("running", self.settings.seed, versions=library_versions())
        self.history = History(smoothed_return=solved.start)
        self.recent_returns: deque[float] = deque(maxlen=solved.window)
        self.last_five: deque[float] = deque(maxlen=5)
        self.is_resumed, self.is_open = (self.folder / LATEST).exists(), False
        self.steps = self.episodes = 0
        self.seconds = self.earlier_seconds = 0.0  # of training: in all, and before this process

    def open(self, saved: Checkpoint | None) -> None:
        """Begin the records, or take them up where the checkpoint left them."""
        if saved:
            state = saved.header["member"]
            self.summary = replace(self.summary, **state["summary"])
            self.history = History(**state["history"])
            self.recent_returns.extend(state["recent_returns"])
            self.last_five.extend(state["last_five"])
            self.steps, self.episodes = saved.header["steps"], state["episodes"]
            self.seconds = self.earlier_seconds = state["seconds"]
        self.is_open = True
        remove_leftovers(self.folder)
        self.next_log = next_multiple(self.steps, self.settings.log.every_steps)
        self.next_eval = self.evaluation_after(self.history.evaluated_steps)
        self.save_summary()
        self.writer = RunWriter(self.job, saved.header["marks"] if saved else None)

    def describe(self, trainer: Trainer, engine: str, device: str) -> None:
        """Put into the summary what trains this job, and where."""
        optimizers = [getattr(trainer, f"{role}_optimizer", None) for role in ("actor", "critic")]
        self.summary = replace(
            self.summary,
            engine=engine,
            device=device,
            has_critic_rate=None not in optimizers and optimizers[0] is not optimizers[1],
            actor_uses_critic=getattr(trainer, "actor_uses_critic", None),
        )

    def state(self) -> dict[str, Any]:
        kept = ("eval_return_mean", "eval_return_std", "solved_at_step", "solved_at_episode")
        return {
            "summary": {name: getattr(self.summary, name) for name in (*kept, "inexact")},
            "history": asdict(self.history),
            "recent_returns": list(self.recent_returns),
            "last_five": list(self.last_five),
            "episodes": self.episodes,
            "seconds": self.seconds,
        }

    @property
    def best_return(self) -> float | None:
        return self.history.best_return

    def running_return(self) -> float | None:
        """The mean of training returns that decides when a task is solved."""
        if not self.episodes:
            return None
        if self.settings.solved.smoothing is not None:
            return self.history.smoothed_return
        return sum(self.recent_returns) / len(self.recent_returns)

    def add_episode(self, step: int, episode_return: float, length: int) -> None:
        self.episodes += 1
        self.writer.episode(step, self.episodes, episode_return, length)
        self.recent_returns.append(episode_return)
        self.last_five.append(episode_return)
        history, solved = self.history, self.settings.solved
        if self.episodes <= FIRST_RETURNS:
            history.first_returns.append(episode_return)
        if solved.smoothing is not None:
            history.smoothed_return += (1 - solved.smoothing) * (
                episode_return - history.smoothed_return
            )
        elif self.episodes < solved.window:
            return
        if self.threshold is None or self.summary.solved_at_step is not None:
            return
        if (mean := self.running_return()) is not None and mean >= self.threshold:
            self.summary = replace(
                self.summary, solved_at_step=step, solved_at_episode=self.episodes
            )
            self.writer.log(f"Solved at step {step}, episode {self.episodes}")

    def is_finished(self) -> bool:
        solved = self.summary.solved_at_step is not None
        return self.settings.is_finished(self.steps, self.episodes, solved)

    def evaluation_after(self, steps: int) -> float:
        settings = self.settings.eval
        return next_multiple(steps, settings.every_steps) if settings.episodes else math.inf

    def note_inexact(self, reasons: list[str]) -> None:
        lines = [f"from step {self.steps}: {reason}" for reason in reasons]
        known = dict.fromkeys([*self.summary.inexact, *lines])
        self.summary = replace(self.summary, inexact=list(known))
        for line in lines:
            self.writer.log(f"Not exact {line}")

    def next_event(self) -> float:
        """The step by which the loop must look at this member again."""
        return min(self.next_log, self.next_eval, self.settings.total_steps)

    def log_point(self, pool: Pool) -> None:
        history = self.history
        self.next_log = next_multiple(self.steps, self.settings.log.every_steps)
        if self.steps == history.logged_steps:
            return
        count, total = pool.total(self.slot, "grad_norm/actor")
        if math.isfinite(total):
            history.actor_steps += count
            history.actor_grad_norm_sum += total
        rate = (self.steps - history.logged_steps) / max(
            self.seconds - history.logged_seconds, 1e-9
        )
        self.writer.point(self.steps, pool.take(self.slot) | {"perf/steps_per_second": rate})
        history.logged_steps, history.logged_seconds = self.steps, self.seconds

    def log_evaluation(self, returns: np.ndarray) -> bool:
        """Returns whether it is the best so far. Of equals, the later policy counts."""
        self.next_eval = self.evaluation_after(self.steps)
        mean, std = float(returns.mean()), float(returns.std())
        self.summary = replace(self.summary, eval_return_mean=mean, eval_return_std=std)
        self.writer.point(self.steps, {"return/eval": mean})
        self.writer.log(f"Evaluation at step {self.steps}: {mean:.2f} +/- {std:.2f}")
        self.history.evaluated_steps = self.steps
        is_best = self.best_return is None or mean >= self.best_return
        if is_best:
            self.history.best_return = mean
        return is_best

    def add_figures(self, first_deltas: np.ndarray) -> None:
        history = self.history
        steps = history.actor_steps
        figures = Figures(
            returns=history.first_returns,
            last_five_mean=fmean(self.last_five) if self.last_five else None,
            first_deltas=first_deltas[~np.isnan(first_deltas)].tolist(),
            mean_actor_grad_norm=history.actor_grad_norm_sum / steps if steps else None,
        )
        self.summary = replace(self.summary, figures=figures)

    def save_summary(self) -> None:
        self.summary = replace(
            self.summary,
            steps=self.steps,
            episodes=self.episodes,
            train_return_mean=self.running_return(),
            train_seconds=self.seconds,
            steps_per_second=self.steps / self.seconds if self.seconds else 0.0,
        )
        self.summary.write(self.folder)

    def end(self, status: Status, fault: Fault | None = None) -> None:
        cause, error, details = fault or (None, None, "")
        if self.is_resumed and not self.is_open:  # it never got going again
            self.summary = Summary.standing(self.folder, self.settings.seed)
            if self.summary.status == "finished":  # and keeps its result, here and in its folder
                self.summary = replace(self.summary, error=error, cause=cause)
                return
            self.summary = replace(self.summary, status=status, error=error, cause=cause)
            self.summary.write(self.folder)
            return
        self.summary = replace(self.summary, status=status, error=error, cause=cause)
        # An earlier evaluation says nothing about the policy that was left.
        if error or (status == "finished" and self.history.evaluated_steps < self.steps):
            self.summary = replace(self.summary, eval_return_mean=None, eval_return_std=None)
        try:
            if writer := vars(self).pop("writer", None):
                with closing(writer):
                    ending = f"{status.capitalize()} at step {self.steps}. {error or ''}"
                    writer.log(f"{ending}\n{details}".strip())
        finally:
            self.save_summary()
