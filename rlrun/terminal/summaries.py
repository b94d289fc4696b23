"""What is printed after training: a run's summary, and a sweep's."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from rlrun.analysis import ranking
from rlrun.launch.results import Ranking
from rlrun.records.summary import Figures, Summary
from rlrun.terminal.console import say, warn
from rlrun.terminal.ranking import show_ranking
from rlrun.wording import number


def show_run(summary: Summary, folder: Path) -> None:
    rows = {
        "status": summary.status,
        "steps": f"{summary.steps:,}",
        "episodes": f"{summary.episodes:,}",
    }
    if summary.eval_return_mean is not None:
        spread = number(summary.eval_return_std)
        rows["evaluation return"] = f"{summary.eval_return_mean:.1f} +/- {spread}"
    rows["solved"] = "no"
    if summary.solved_at_step is not None:
        rows["solved"] = f"at step {summary.solved_at_step:,}, episode {summary.solved_at_episode}"
    if summary.train_seconds:
        rows["speed"] = f"{summary.steps_per_second:,.0f} steps/s for {summary.train_seconds:.1f} s"
    if summary.engine:
        rows["engine"] = summary.engine
    if summary.inexact:
        rows["not exact"] = "; ".join(summary.inexact)
    if summary.figures:
        rows |= _figure_rows(summary.episodes, summary.figures)
    say_rows(rows | {"run": str(folder)} | _next_steps([summary], folder))
    for found in summary.diagnoses:
        say(f"\nDiagnosis: {found.name}. {found.evidence}\nTry: {found.override}")
    if summary.error:
        warn(f"the run {_failure(summary)}")


def show_sweep(ranked: Ranking, summaries: Sequence[Summary], root: Path) -> None:
    for env, rows in ranking.by_env(ranked.rows).items():
        show_ranking(env, rows, ranked.index.keys)
    if ranked.file and ranked.unwritten:
        say(f"TensorBoard's means over seeds were not written: {ranked.unwritten}.")
    results = str(ranked.file or f"not written: {ranked.unwritten}")
    statuses = Counter(summary.status for summary in summaries)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    say_rows({"jobs": counts, "results": results} | _next_steps(summaries, root))
    say_errors(zip([job.folder for job in ranked.index.jobs], summaries, strict=True))


def say_errors(jobs: Iterable[tuple[str, Summary]]) -> None:
    by_error = defaultdict(list)
    for name, summary in jobs:
        if summary.error:
            by_error[_failure(summary)].append(name)
    for error, names in by_error.items():
        others = f" and {len(names) - 4} more" if len(names) > 4 else ""
        warn(f"{'; '.join(names[:4])}{others} {error}")


def _failure(summary: Summary) -> str:
    ending = "could not be extended" if summary.status == "finished" else summary.status
    return f"{ending}: {summary.error}"


def _figure_rows(episodes: int, figures: Figures) -> dict[str, str]:
    return {
        "finished episodes": str(episodes),
        "their returns": " ".join(f"{value:g}" for value in figures.returns)
        + (" ..." if episodes > len(figures.returns) else ""),
        "mean of the last five": number(figures.last_five_mean),
        "first five deltas": " ".join(f"{delta:.4f}" for delta in figures.first_deltas[:5]),
        "mean actor gradient norm": number(figures.mean_actor_grad_norm, decimals=4),
    }


def say_rows(rows: dict[str, str]) -> None:
    width = max(map(len, rows))
    say("\n" + "\n".join(f"{name:<{width}}  {text}" for name, text in rows.items()))


def _next_steps(summaries: Sequence[Summary], folder: Path) -> dict[str, str]:
    commands = {"view": ["tensorboard", "--logdir"], "report": ["rlrun", "report"]}
    if any(summary.status in ("interrupted", "failed") for summary in summaries):
        commands["go on"] = ["rlrun", "resume"]
    return {name: shlex.join([*words, folder.as_posix()]) for name, words in commands.items()}
