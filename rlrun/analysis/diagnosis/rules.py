"""Names what went wrong in a run, from its records alone. docs/diagnosis.md states the rules.

Returns are measured against their own noise and other tags against their own start, so no rule
depends on the size of an env's rewards.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.analysis.diagnosis.advice import Advice
from rlrun.analysis.diagnosis.course import Course
from rlrun.errors import Refusal
from rlrun.records.summary import Diagnosis, Summary
from rlrun.settings import Job

MIN_STEPS, MIN_EPISODES, MIN_POINTS = 5000, 20, 5  # fewer say nothing
SURE = 3.0  # standard errors
CLEAR = 2.0  # deviations of one episode's return
LOST_AT_END, LOST_FOR_A_WHILE = 0.5, 0.75  # shares of the gain
STILL_GAINING = 0.15  # share of the whole gain
NO_ENTROPY, SAME_ENTROPY = 0.05, 0.05  # nats
ONE_SIDED, POOR_FIT = 0.5, 0.7  # |mean delta| / mean |delta|, and explained variance
NARROWED, VANISHED, GROWN, EXPLODED = 5, 100, 100, 1e4  # factors, mild and extreme
Q_EXCESS = 1.5
NORMALIZED_Q = 30.0  # in deviations of the discounted return, which that scaling makes 1


def diagnose(folder: Path, summary: Summary, config: Mapping[str, Any]) -> list[Diagnosis]:
    """Of a run in any state, causes first. `config` is nested, as in .hydra/config.yaml. Records
    that are missing, or too short to tell, give an empty list."""
    with np.errstate(all="ignore"):  # a number that overflows passes no test
        try:
            course = Course(folder, summary.steps)
        except Refusal:
            return []
        return Examination(course, summary, config).diagnoses()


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


class Examination:
    """A method for each diagnosis. Healthy runs show most symptoms in a mild form, so those count
    only where the return disappoints."""

    def __init__(self, course: Course, summary: Summary, config: Mapping[str, Any]) -> None:
        self.course, self.series, self.summary = course, course.series, summary
        self.config, self.algo = config, config["algo"]
        self.advice = Advice(config, summary, self.series)
        trained = summary.steps - self.algo.get("warmup_steps", 0)
        self.can_judge = trained >= MIN_STEPS and course.episodes >= MIN_EPISODES
        if self.can_judge:
            self.openings = course.openings(config["env"]["num_envs"])
            self.start = min(self.openings, key=lambda opening: opening.mean)
            self.end = course.returns(0.9)
        self.has_had_time = (
            summary.status == "finished" or 2 * summary.steps >= config["total_steps"]
        )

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
        return found

    @cached_property
    def solved(self) -> bool:
        return self.summary.solved_at_step is not None and not self.collapse

    @cached_property
    def is_weak(self) -> bool:
        """The last episodes cannot be told from the first at a glance."""
        if self.solved or not (self.can_judge and self.has_had_time):
            return False
        return all(self.end.spreads_above(opening) < CLEAR for opening in self.openings)

    @cached_property
    def is_flat(self) -> bool:
        """Nor are they better on average."""
        return self.is_weak and all(self.end.errors_above(x) <= SURE for x in self.openings)

    @cached_property
    def disappoints(self) -> bool:
        return self.is_weak or self.collapse is not None

    @cached_property
    def policy_is_unchanged(self) -> bool:
        entropy = self.series.get("policy/entropy")
        if not entropy or len(entropy.means) < MIN_POINTS or self.advice.is_high:
            return False
        return bool(abs(entropy.means - entropy.first).max() < SAME_ENTROPY)

    @cached_property
    def collapse(self) -> Diagnosis | None:
        if not self.can_judge:
            return None
        start, end, deepest = self.start, self.end, LOST_FOR_A_WHILE
        peak = evidence = None
        for window in self.course.windows():
            if peak and window.mean < peak.mean:
                lost = (peak.mean - window.mean) / (peak.mean - start.mean)
                if lost > deepest and peak.errors_above(window) > SURE:
                    deepest = lost
                    evidence = (
                        f"The mean return fell from {_n(peak.mean)} at step {peak.step:,} to "
                        f"{_n(window.mean)} at step {window.step:,}, and ended at {_n(end.mean)}."
                    )
            elif window.spreads_above(start) > CLEAR:
                peak = window
        stays_down = peak and peak.mean - end.mean > LOST_AT_END * (peak.mean - start.mean)
        if peak and stays_down and peak.errors_above(end) > SURE:
            evidence = (
                f"The mean return rose from {_n(start.mean)} to {_n(peak.mean)} at step "
                f"{peak.step:,}, then fell to {_n(end.mean)}."
            )
        if not evidence:
            return None
        advice = self.advice.usual_rates() or self.advice.slower()
        return Diagnosis("collapsed policy", evidence, advice)

    def lost_entropy(self) -> Diagnosis | None:
        """A policy can also collapse before it has a return to lose."""
        entropy = self.series.get("policy/entropy")
        if not entropy or "policy/std" in self.series or self.solved:
            return None
        if not (self.is_flat or self.advice.is_high) or not entropy.after(0.5) < NO_ENTROPY:
            return None
        step = entropy.shares[np.argmax(entropy.means < NO_ENTROPY)] * self.course.steps
        return Diagnosis(
            "collapsed policy",
            f"The policy stopped exploring by step {step:,.0f}: its entropy in the second half was "
            f"{entropy.after(0.5):.3f} nats.",
            self.advice.lower_rates() or self.advice.more_exploration(),
        )

    def lagging_critic(self) -> Diagnosis | None:
        fit, advice = self.series.get("critic/explained_variance"), self.advice
        has_actor = "grad_norm/actor" in self.series and self.algo["name"] != "reinforce"
        if not (fit and has_actor and self.can_judge and self.has_had_time) or self.solved:
            return None
        if self.policy_is_unchanged or advice.is_low or advice.critic_lr >= advice.high:
            return None  # then the actor is as slow, or the critic is not slow but unstable
        if not (explained := fit.after(0.5)) < POOR_FIT:
            return None
        evidence = f"In the second half, the critic's explained variance was {explained:.2f}"
        mean, size = (self.series[f"td_delta/{name}"].after(0.5) for name in ("mean", "abs"))
        # Replayed actions, and returns cut at a time limit, bias even a good critic's TD errors.
        unbiased = "critic/q_mean" not in self.series and self.algo.get("bootstrap") is not False
        if unbiased and abs(mean) > ONE_SIDED * size:
            evidence += (
                f", and its TD errors were one-sided: mean {_n(mean)}, mean size {_n(size)}."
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
            f"The policy's standard deviation fell from {_n(std.first)} to {_n(last)}.",
            self.advice.usual_rates() or self.advice.more_exploration(),
        )

    def exploding_gradients(self) -> Diagnosis | None:
        # An env's own NaN also ends a run as diverged, but its error does not blame the rate.
        overflowed = self.summary.status == "diverged" and "optimizer.lr" in str(self.summary.error)
        evidence = []
        for role in ("actor", "critic"):
            if not (norm := self.series.get(f"grad_norm/{role}")) or self.solved:
                continue
            early = max(norm.first, norm.means[0])
            late = norm.means.max() if overflowed else norm.after(0.8)
            if late > early * (GROWN if self.disappoints or overflowed else EXPLODED) > 0:
                evidence.append(f"The {role}'s gradient norm grew from {_n(early)} to {_n(late)}.")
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
            f"The mean Q value reached {_n(late)}, where the rewards explain a size of at most "
            f"{_n(ceiling)}.",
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
        earned = NORMALIZED_Q if env["normalize_reward"] else self.course.largest_reward * horizon
        return earned and earned * env["reward_scale"] + bonus

    def no_learning(self) -> Diagnosis | None:
        if not self.is_weak or self.collapse:
            return None
        end, advice = self.end, self.advice
        start = max(self.openings, key=end.errors_above)
        evidence = (
            f"The mean return was {_n(start.mean)} in the first {start.episodes:,} episodes and "
            f"{_n(end.mean)} in the last {end.episodes:,}."
        )
        if self.policy_is_unchanged and end.spreads_above(start) < CLEAR / 2:
            evidence += f" The policy's entropy moved by less than {SAME_ENTROPY} nats."
            return Diagnosis("no learning", evidence, advice.faster())
        if not self.is_flat:
            return None
        otherwise = advice.faster_critic() if advice.critic_is_slower else advice.longer()
        return Diagnosis("no learning", evidence, advice.usual_rates() or otherwise)

    def still_improving(self) -> Diagnosis | None:
        if self.summary.status != "finished" or not self.can_judge:
            return None
        if self.solved or self.collapse or self.is_flat:
            return None
        # A falling rate flattens every curve, so look back to where as much of it was left.
        share = 0.8 if self.config["optimizer"]["schedule"] == "constant" else 0.6
        before, last = self.course.returns(share - 0.2, share), self.course.returns(0.8)
        gain = last.mean - before.mean
        whole_gain = last.mean - self.start.mean
        if not (last.errors_above(before) > SURE and gain > STILL_GAINING * whole_gain > 0):
            return None
        # Training returns also rise as exploration fades, while the policy that is evaluated stays.
        scores = self.series.get("return/eval")
        if scores and not self.advice.is_low:
            # A lone evaluation has no trend, but equal returns in all its episodes show a ceiling.
            at_ceiling = self.summary.eval_return_std == 0 and self.config["eval"]["episodes"] > 1
            later = len(scores.means) - 1
            if scores.means.argmax() < later or (at_ceiling and not later):
                return None
        return Diagnosis(
            "still improving",
            f"The mean return rose from {_n(before.mean)} before step {before.step:,} to "
            f"{_n(last.mean)} in the last fifth of the run.",
            self.advice.faster() if self.advice.is_low else self.advice.longer(),
        )


def _n(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"
