"""Names what went wrong in a run, from its records alone. docs/diagnosis.md states the rules.

Returns are measured against their own noise and other tags against their own start, so no rule
depends on the size of an env's rewards.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.analysis.diagnosis.advice import compatible
from rlrun.analysis.diagnosis.progress import Progress, brief
from rlrun.analysis.diagnosis.records import PooledRecords
from rlrun.errors import Refusal
from rlrun.records.events import flatten
from rlrun.records.summary import Diagnosis, Summary
from rlrun.settings import Job

NO_ENTROPY = 0.05  # nats
ONE_SIDED, POOR_FIT = 0.5, 0.7  # |mean delta| / mean |delta|, and explained variance
NARROWED, VANISHED, GROWN, EXPLODED = 5, 100, 100, 1e4  # factors, mild and extreme
Q_EXCESS = 1.5
NORMALIZED_Q = 30.0  # in deviations of the discounted return, which that scaling makes 1
Q_PER_EPISODE = 4.0  # an even reward's sum grows to sqrt(12) of its deviations


def diagnose(folder: Path, summary: Summary, config: Mapping[str, Any]) -> list[Diagnosis]:
    """Of a run in any state, causes first. `config` is nested, as in .hydra/config.yaml. Records
    that are missing, or too short to tell, give an empty list."""
    with np.errstate(all="ignore"):  # a number that overflows passes no test
        try:
            records = PooledRecords(folder, summary.steps)
        except Refusal:
            return []
        return Rules(records, summary, config).diagnoses()


def diagnosed(job: Job, summary: Summary, note: Callable[[str], None]) -> Summary:
    """`summary` with its diagnoses, also on disk, once the job has finished or diverged."""
    if summary.diagnoses or not summary.is_over:
        return summary
    try:
        if found := diagnose(job.folder, summary, job.config):
            summary = replace(summary, diagnoses=found)
            summary.write(job.folder)
    except Exception as error:  # the job's result is safe on disk, and must not be lost to this
        note(f"No diagnosis was saved for {job.folder}: {error!r}")
    return summary


class Rules(Progress):
    """A method for each cause. Healthy runs show most symptoms in a mild form, so those count only
    where the return disappoints."""

    def diagnoses(self) -> list[Diagnosis]:
        causes = (
            self.vanishing_variance(),
            self.exploding_gradients(),
            self.runaway_q_values(),
            self.lagging_critic(),
            self.collapse or self.lost_entropy(),
        )
        found = [cause for cause in causes if cause]
        if outcome := self.still_improving() or self.no_learning():
            found.append(replace(outcome, override=found[0].override) if found else outcome)
        if gap := self.evaluation_gap():
            found.append(gap)
        kept = compatible((each.override for each in found), dict(flatten(self.config)))
        return [
            each if each.override in kept else replace(each, override=kept[0]) for each in found
        ]

    def lost_entropy(self) -> Diagnosis | None:
        """A policy can also collapse before it has a return to lose."""
        entropy = self.series.get("policy/entropy")
        if not entropy or "policy/std" in self.series or self.solved:
            return None
        if not (self.is_flat or self.advice.is_high) or not entropy.after(0.5) < NO_ENTROPY:
            return None
        step = entropy.shares[np.argmax(entropy.means < NO_ENTROPY)] * self.records.steps
        return Diagnosis(
            "collapsed policy",
            f"The policy stopped exploring by step {step:,.0f}: its entropy in the second half was "
            f"{entropy.after(0.5):.3f} nats.",
            self.advice.lower_rates() or self.advice.more_exploration(),
        )

    def lagging_critic(self) -> Diagnosis | None:
        fit, advice = self.series.get("critic/explained_variance"), self.advice
        has_actor = "grad_norm/actor" in self.series and advice.traits.actor_uses_critic
        if not (fit and has_actor and self.can_judge and self.has_had_time) or self.solved:
            return None
        if self.policy_is_unchanged or advice.is_low or advice.critic_lr >= advice.high:
            return None  # then the actor is as slow, or the critic is not slow but unstable
        if advice.usual_steps and not advice.critic_is_slower:
            return None  # it has not had the time to catch up
        if not (explained := fit.after(0.5)) < POOR_FIT:
            return None
        evidence = f"In the second half, the critic's explained variance was {explained:.2f}"
        mean, size = (self.series[f"td_delta/{name}"].after(0.5) for name in ("mean", "abs"))
        # Replayed actions, and returns cut at a time limit, bias even a good critic's TD errors.
        unbiased = "critic/q_mean" not in self.series and self.algo.get("bootstrap") is not False
        if unbiased and abs(mean) > ONE_SIDED * size:
            evidence += (
                f", and its TD errors were one-sided: mean {brief(mean)}, mean size {brief(size)}."
            )
        elif self.disappoints and advice.critic_is_slower:
            evidence += f", at a rate of {advice.critic_lr:g} against the actor's {advice.lr:g}."
        else:
            return None
        return Diagnosis("lagging critic", evidence, advice.faster_critic())

    def vanishing_variance(self) -> Diagnosis | None:
        std = self.series.get("policy/std")
        if not std or self.solved:
            return None
        last = std.after(0.9)
        if not last * (NARROWED if self.disappoints else VANISHED) < std.first:
            return None
        return Diagnosis(
            "vanishing variance",
            f"The policy's standard deviation fell from {brief(std.first)} to {brief(last)}.",
            self.advice.usual_rates() or self.advice.more_exploration(),
        )

    def exploding_gradients(self) -> Diagnosis | None:
        overflowed = self.summary.status == "diverged" and self.summary.cause == "overflow"
        evidence = []
        for role in ("actor", "critic"):
            if not (norm := self.series.get(f"grad_norm/{role}")) or self.solved:
                continue
            early = max(norm.first, norm.means[0])
            late = norm.means.max() if overflowed else norm.after(0.8)
            if late > early * (GROWN if self.disappoints or overflowed else EXPLODED) > 0:
                evidence.append(
                    f"The {role}'s gradient norm grew from {brief(early)} to {brief(late)}."
                )
        if overflowed:
            steps, lr = self.summary.steps, self.advice.lr
            evidence.append(f"The update overflowed by step {steps:,}, at a rate of {lr:g}.")
        if not evidence:
            return None
        return Diagnosis("exploding gradients", " ".join(evidence), self.advice.smaller_steps())

    def runaway_q_values(self) -> Diagnosis | None:
        if not (q := self.series.get("critic/q_mean")):
            return None
        late, ceiling = q.after(0.8), self.q_ceiling()
        # Where hardly any reward has been seen, even the first weights give more than that.
        if not (abs(late) > Q_EXCESS * ceiling > 0 and abs(late) > 1):
            return None
        return Diagnosis(
            "runaway Q values",
            f"The mean Q value reached {brief(late)}, where the rewards explain a size of at most "
            f"{brief(ceiling)}.",
            self.advice.usual_rates() or self.advice.steadier_targets(),
        )

    def q_ceiling(self) -> float:
        """The value of earning the largest mean reward of any episode for ever."""
        env, gamma = self.config["env"], self.algo["gamma"]
        horizon = 1 / max(1 - gamma, 1e-3)
        bonus = 0.0
        if {"exploration/temperature", "policy/entropy"} <= {*self.series}:
            temperature = self.series["exploration/temperature"].means.max()
            bonus = temperature * abs(self.series["policy/entropy"].means).max() * horizon
        earned = self.records.largest_reward * horizon
        if env["normalize_reward"]:  # by returns that end at a time limit, where Q goes on
            episodes = horizon / (self.records.longest_episode or horizon)
            earned = max(NORMALIZED_Q, Q_PER_EPISODE * episodes)
        return earned and earned * env["reward_scale"] + bonus
