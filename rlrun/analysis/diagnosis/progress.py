"""What a run's returns say: whether it learnt, lost what it had learnt, or is still learning."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from rlrun.analysis.diagnosis.advice import Advice
from rlrun.analysis.diagnosis.records import PooledRecords, Returns
from rlrun.records.summary import Diagnosis, Summary

MIN_STEPS, MIN_EPISODES, MIN_POINTS = 5000, 20, 5  # fewer say nothing
SURE = 3.0  # standard errors
CLEAR = 2.0  # deviations of one episode's return
LOST_AT_END, LOST_FOR_A_WHILE = 0.5, 0.75  # shares of the gain
STILL_GAINING = 0.15  # share of the whole gain
SAME_ENTROPY = 0.05  # nats


class Progress:
    def __init__(self, records: PooledRecords, summary: Summary, config: Mapping[str, Any]) -> None:
        self.records, self.series, self.summary = records, records.series, summary
        self.config, self.algo = config, config["algo"]
        self.advice = Advice(config, summary, self.series)
        trained = summary.steps - self.algo.get("warmup_steps", 0)
        self.can_judge = trained >= MIN_STEPS and records.episodes >= MIN_EPISODES
        if self.can_judge:
            self.openings = records.openings(config["env"]["num_envs"])
            self.start = min(self.openings, key=lambda opening: opening.mean)
            self.end = records.returns(0.9)
        self.has_had_time = (
            summary.status == "finished" or 2 * summary.steps >= config["total_steps"]
        )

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
        for window in self.records.windows():
            if peak and window.mean < peak.mean:
                lost = (peak.mean - window.mean) / (peak.mean - start.mean)
                if lost > deepest and peak.errors_above(window) > SURE:
                    deepest = lost
                    evidence = (
                        f"The mean return fell from {brief(peak.mean)} at step {peak.step:,} to "
                        f"{brief(window.mean)} at step {window.step:,}, "
                        f"and ended at {brief(end.mean)}."
                    )
            elif window.spreads_above(start) > CLEAR:
                peak = window
        stays_down = peak and peak.mean - end.mean > LOST_AT_END * (peak.mean - start.mean)
        if peak and stays_down and peak.errors_above(end) > SURE:
            evidence = (
                f"The mean return rose from {brief(start.mean)} to {brief(peak.mean)} at step "
                f"{peak.step:,}, then fell to {brief(end.mean)}."
            )
        if not evidence:
            return None
        advice = self.advice.usual_rates() or self.advice.slower()
        return Diagnosis("collapsed policy", evidence, advice)

    def no_learning(self) -> Diagnosis | None:
        if not self.is_weak or self.collapse:
            return None
        end, advice = self.end, self.advice
        start = max(self.openings, key=end.errors_above)
        evidence = (
            f"The mean return was {brief(start.mean)} in the first {start.episodes:,} episodes and "
            f"{brief(end.mean)} in the last {end.episodes:,}."
        )
        if self.policy_is_unchanged and end.spreads_above(start) < CLEAR / 2:
            evidence += f" The policy's entropy moved by less than {SAME_ENTROPY} nats."
            return Diagnosis("no learning", evidence, advice.faster())
        if not self.is_flat:
            return None
        if advice.usual_rates():
            return Diagnosis("no learning", evidence, advice.lower_rates() or advice.faster())
        otherwise = advice.faster_critic() if advice.critic_is_slower else advice.longer()
        return Diagnosis("no learning", evidence, otherwise)

    def still_improving(self) -> Diagnosis | None:
        if self.summary.status != "finished" or not self.can_judge:
            return None
        if self.solved or self.collapse or self.is_flat:
            return None
        # A falling rate flattens every curve, so look back to where as much of it was left.
        share = 0.8 if self.config["optimizer"]["schedule"] == "constant" else 0.6
        before, last = self.records.returns(share - 0.2, share), self.records.returns(0.8)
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
            f"The mean return rose from {brief(before.mean)} before step {before.step:,} to "
            f"{brief(last.mean)} in the last fifth of the run.",
            self.advice.faster() if self.advice.is_low else self.advice.longer(),
        )

    def evaluation_gap(self) -> Diagnosis | None:
        """The deterministic policy can be stuck where the one that explores gets through."""
        score, evaluation = self.summary.eval_return_mean, self.config["eval"]
        if self.summary.status != "finished" or score is None or not self.can_judge:
            return None
        if self.is_flat or self.collapse:
            return None
        end = self.end
        # A few equal returns do not show that an episode's spread is any smaller than in training.
        variance = max(end.variance, np.square(self.summary.eval_return_std or 0.0))
        evaluated = Returns(max(evaluation["episodes"], 1), score, variance, end.step)
        lost = end.mean - score > LOST_AT_END * (end.mean - self.start.mean)
        if not (lost and end.errors_above(evaluated) > SURE):
            return None
        evidence = (
            f"The mean return was {brief(end.mean)} in the last {end.episodes:,} training "
            f"episodes, but {brief(score)} in the final evaluation, which does not explore."
        )
        if (longest := self.records.longest_episode) > (limit := evaluation["max_episode_steps"]):
            evidence += (
                f" It may cut episodes at {limit:,} steps; in training, one had {longest:,}."
            )
            return Diagnosis("evaluation gap", evidence, f"eval.max_episode_steps={longest}")
        return Diagnosis("evaluation gap", evidence, self.advice.less_exploration())


def brief(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"
