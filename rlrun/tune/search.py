"""Training a search: batch after batch, each in stages, then the winner on fresh seeds."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from optuna.trial import FrozenTrial

from rlrun.analysis import ranking
from rlrun.analysis.statistics import interquartile_mean
from rlrun.config import folders, naming
from rlrun.errors import Refusal
from rlrun.launch.jobs import Pending, has_steps_left, run_jobs
from rlrun.launch.launchers import Launcher
from rlrun.launch.planning import Plan
from rlrun.launch.reporter import Reporter
from rlrun.launch.results import index_sweep, outcome_of
from rlrun.launch.workers import Stop
from rlrun.records.summary import Summary
from rlrun.records.sweep import SWEEP_INDEX_FILE, Listed, SweepIndex, env_name
from rlrun.tune.packing import Packer, pause_step
from rlrun.tune.space import Space
from rlrun.tune.study import Study
from rlrun.wording import counted

Plans = Mapping[Path, Plan]  # by each job's folder


class SearchReporter(Reporter, Protocol):
    def begin_search(self, text: str) -> None: ...
    def show_batch(self, trials: Sequence[FrozenTrial], keys: Sequence[str]) -> None: ...


class Halted(Exception):
    """The search cannot go on now, but can be resumed."""


class Search:
    def __init__(
        self, space: Space, study: Study, root: Path, reporter: SearchReporter, stop: Stop
    ) -> None:
        self.reporter = reporter
        self.space, self.study, self.root, self.stop = space, study, root, stop
        self.request = study.request
        self.packer = Packer(self.request, space.structures)
        self.index = SweepIndex(space.keys, True, [])
        if study.trials() != study.running():  # or else the first batch will list its jobs again
            try:
                self.index = SweepIndex.read(root)
            except (OSError, ValueError):
                file = root / SWEEP_INDEX_FILE
                raise Refusal(f"{file} is missing or damaged. Restore it from a copy.") from None

    def batches(self) -> Iterator[list[FrozenTrial]]:
        """Train the trials that are left, and hand over each batch once it has ended."""
        space, study = self.space, self.study
        distributions = {axis.key: axis.distribution for axis in space.axes}
        grid = space.grid(self.request.trials)
        while study.running() or study.ask(distributions, space.lines, space.seed, grid):
            batch = {trial.number: self._set_up(trial) for trial in study.running()}
            self.index.write(self.root)
            for stage in self.request.stages:
                due = [t.number for t in study.running() if stage not in t.intermediate_values]
                if due:
                    self._judge({number: batch[number] for number in due}, stage)
            yield [trial for trial in study.trials() if trial.number in batch]

    def outcomes(self) -> dict[str, ranking.Outcome]:
        """Of the trials' jobs, by folder."""
        numbers = {job.folder: str(int(job.folder.partition(",")[0])) for job in self.index.jobs}
        return {
            job.folder: self._outcome(job, {"trial": numbers[job.folder], **job.labels})
            for job in self.index.jobs
        }

    def _outcome(self, job: Listed, labels: Mapping[str, str]) -> ranking.Outcome:
        summary = Summary.standing(self.root / job.folder, seed=0)
        return outcome_of(replace(job, labels=dict(labels)), summary, self.root)

    def confirm(self, winner: FrozenTrial, folder: Path) -> dict[str, ranking.Outcome]:
        """Train the winner, and the settings as they were before, on seeds that no trial had."""
        seeds = self._seeds(len(self.study.trials()), self.request.confirm)
        lines = winner.user_attrs["overrides"]
        rivals = {"tuned": self.space.plan(lines, seeds)}
        if untuned := self._untuned(lines, seeds, rivals["tuned"][0]):
            rivals["untuned"] = untuned
        named = {
            folder / f"{name},seed={plan.settings.seed}": (name, plan)
            for name, plans in rivals.items()
            for plan in plans
        }
        plans = {path: plan for path, (_, plan) in named.items()}
        listed = self._list(plans).jobs
        self._train(plans, 100, f"Confirming trial {winner.number} on fresh seeds")
        return {
            job.folder: self._outcome(job, {"settings": name})
            for job, (name, _) in zip(listed, named.values(), strict=True)
        }

    def _untuned(self, lines: Sequence[str], seeds: range, tuned: Plan) -> list[Plan]:
        """None if they are the winner's, or are no rival without the searched keys."""
        kept = [line for line in lines if line.partition("=")[0] in ("algo", "experiment")]
        try:
            plans = self.space.plan(kept, seeds)
        except Refusal:
            return []
        same_env = env_name(plans[0].resolved.values) == env_name(tuned.resolved.values)
        return plans if same_env and plans[0].settings != tuned.settings else []

    def _seeds(self, trial: int, count: int) -> range:
        """Each trial has its own, so that no setting is tuned to one set of seeds."""
        first = self.space.seed + trial * self.request.seeds
        return range(first, first + count)

    def _set_up(self, trial: FrozenTrial) -> Plans:
        seeds = self._seeds(trial.number, self.request.seeds)
        try:
            planned = self.space.plan(trial.user_attrs["overrides"], seeds)
        except Refusal as refusal:  # for a combination of values that each passed the checks
            self.reporter.say(f"Trial {trial.number} cannot be trained: {refusal}")
            return {}
        names = naming.job_names([plan.resolved for plan in planned], [*self.space.keys, "seed"])
        paths = [self.root / f"{trial.number:03},{name}" for name in names]
        plans = dict(zip(paths, planned, strict=True))
        listed = {job.folder for job in self.index.jobs}
        self.index.jobs.extend(job for job in self._list(plans).jobs if job.folder not in listed)
        return plans

    def _list(self, plans: Plans) -> SweepIndex:
        """Make the jobs' folders, and describe them."""
        jobs = {folder: plan.resolved for folder, plan in plans.items()}
        folders.add_job_folders(self.space.hydra_config, jobs)
        command = ["rlrun", *self.space.file_arguments]
        names = [folder.relative_to(self.root) for folder in jobs]
        swept = [*self.space.keys, "seed"]
        return index_sweep(list(jobs.values()), names, swept, command, fused=True)

    def _judge(self, trials: Mapping[int, Plans], stage: int) -> None:
        plans = {folder: plan for each in trials.values() for folder, plan in each.items()}
        title = f"Training {counted(len(trials), 'trial')} to {stage}% of the steps"
        summaries = self._train(plans, stage, title)
        failed = [summary for summary in summaries.values() if summary.status == "failed"]
        if failed and len(failed) == len(plans) and stage == self.request.stages[0]:
            raise Halted(f"every job of this batch failed: {failed[0].error}")
        scores = {
            number: score([summaries[folder] for folder in each]) for number, each in trials.items()
        }
        self.study.tell(stage, scores)

    def _train(self, plans: Plans, stage: int, title: str) -> dict[Path, Summary]:
        """Take the jobs to the end of a stage, from wherever they are."""
        runs = [(plan.in_folder(folder), plan.spec) for folder, plan in plans.items()]
        pause_at = partial(pause_step, stage=stage)

        def announce(pending: Pending) -> None:
            if pending.folders:
                self.reporter.say(title)

        summaries = run_jobs(
            runs,
            Launcher(fused=True),
            self.reporter,
            self.stop,
            pack=self.packer.pack,
            pause_at=pause_at,
            on_accepted=announce,
        )
        # A worker can also be told to stop on its own.
        unfinished = [
            summary
            for (run, _), summary in zip(runs, summaries.values(), strict=True)
            if has_steps_left(run, summary, pause_at(run.settings))
        ]
        if self.stop.signal or any(summary.status != "failed" for summary in unfinished):
            raise Halted("it was interrupted")
        return summaries


def score(summaries: Sequence[Summary]) -> float:
    """As a sweep ranks: a seed that diverged or failed is worse than any return."""
    returns = [-math.inf if s.eval_return_mean is None else s.eval_return_mean for s in summaries]
    return float(interquartile_mean(returns)) if returns else -math.inf
