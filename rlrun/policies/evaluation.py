"""Scores the policy in a run's folder, on Gymnasium's own env."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from rlrun.analysis.statistics import mean_interval
from rlrun.config import schema
from rlrun.config.changes import evaluation_changes
from rlrun.config.saved import open_run
from rlrun.errors import Refusal
from rlrun.policies import scoring
from rlrun.policies.policy import Policy
from rlrun.policies.video import film
from rlrun.records.summary import SUMMARY_FILE, Summary
from rlrun.settings import Range, Whole

UNEVALUATED_EPISODES = 10  # by default, for a run with eval.episodes=0
Episodes = Annotated[int, Range(1, 10**6)]
Warn = Callable[[str], None]


@dataclass(frozen=True)
class Evaluation:
    """Its fields are the keys of `rlrun eval --json`."""

    run: str
    status: str
    algo: str
    policy: str  # final, best or latest
    step: int
    env: str
    kwargs: Mapping[str, Any]
    randomize: Mapping[str, tuple[float, float]]
    max_episode_steps: int
    seed: int
    episodes: int
    mean: float
    interval: tuple[float, float] | None
    range: list[float]
    std: float
    returns: list[float]
    video: str | None


def origin(folder: Path, best: bool, warn: Warn) -> tuple[str, str]:
    """Which of a run's policies this is, and the run's status. Warns if it did not finish."""
    try:
        status = Summary.read(folder).status
    except (OSError, ValueError):
        raise Refusal(f"{folder / SUMMARY_FILE} is missing or damaged. Restore it.") from None
    if status != "finished":
        warn(f"this run has not finished: its status is {status}.")
    return "best" if best else "final" if status == "finished" else "latest", status


def evaluate_run(
    folder: Path,
    overrides: Sequence[str],
    warn: Warn,
    *,
    episodes: int | str | None,
    seed: int | str | None,
    best: bool,
    video: Path | None,
) -> Evaluation:
    count = schema.convert("--episodes", episodes, Episodes | None)
    chosen = schema.convert("--seed", seed, Whole | None)
    run = open_run(folder)
    env = open_run(folder, evaluation_changes(run.values, overrides)).settings.env
    policy = scoring.moved(Policy.load(folder, run.settings, best), env)
    which, status = origin(folder, best, warn)
    if chosen is None:
        chosen = scoring.unseen_seed(run.settings)
    elif chosen == run.settings.seed and best:
        warn(f"--seed {chosen} replays the episodes that chose this policy.")
    if video:
        film(policy, chosen, video)
    returns = scoring.play(
        policy, count or run.settings.eval.episodes or UNEVALUATED_EPISODES, chosen
    )
    return Evaluation(
        run=str(folder),
        status=status,
        algo=run.settings.algo.name,
        policy=which,
        step=policy.step,
        env=env.id,
        kwargs={name: value for name, value in env.kwargs.items() if name not in env.randomize},
        randomize=env.randomize,
        max_episode_steps=policy.spec.max_episode_steps or run.settings.eval.max_episode_steps,
        seed=chosen,
        episodes=len(returns),
        mean=float(returns.mean()),
        interval=mean_interval(returns),
        range=[float(returns.min()), float(returns.max())],
        std=float(returns.std()),
        returns=returns.tolist(),
        video=str(video) if video else None,
    )
