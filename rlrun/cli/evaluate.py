"""`rlrun eval`: a saved policy's return on Gymnasium's own env."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, TypeVar

from omegaconf import OmegaConf

from rlrun.cli.terminal import say
from rlrun.config import schema
from rlrun.config.composer import hydra_errors_as_refusals
from rlrun.config.overrides import comma_hint, parse
from rlrun.config.saved import open_run
from rlrun.errors import Refusal
from rlrun.records.summary import SUMMARY_FILE, Summary
from rlrun.settings import Range, Whole

# A name has either a fixed value or a range, so setting it in one mapping takes it from the other.
RIVALS = {"kwargs": "randomize", "randomize": "kwargs"}
LIMIT = "max_episode_steps"
UNEVALUATED_EPISODES = 10  # by default, for a run with eval.episodes=0
Episodes = Annotated[int, Range(1, 10**6)]
Result = TypeVar("Result")


def main(arguments: list[str]) -> int:
    parser = policy_parser("eval", "Play a run's deterministic policy on Gymnasium's own env.")
    add = parser.add_argument
    add(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="env.kwargs.NAME=VALUE, env.randomize.NAME=[LOW,HIGH] or env.max_episode_steps=N",
    )
    add("--episodes", metavar="N", help="how many to play; by default eval.episodes, or 10 for 0")
    add("--seed", metavar="S", help="picks the episodes; by default ones that the run never saw")
    add("--video", metavar="FILE", type=Path, help="film the first episode, as .gif or .mp4")
    add("--json", action="store_true", help="print the result as JSON, and nothing else")
    flags = parser.parse_intermixed_args(arguments)
    if (result := playing(_evaluate, flags)) is None:
        return 1
    say(json.dumps(result) if flags.json else _report(result))
    return 0


def playing(
    work: Callable[[argparse.Namespace], Result], flags: argparse.Namespace
) -> Result | None:
    """Does a command's work, which plays episodes. If one fails, says why and returns None."""
    with redirect_stdout(sys.stderr):  # whatever a user's env prints
        import torch

        from rlrun.policies.scoring import EpisodeFailed

        torch.set_num_threads(1)  # on a few observations, threads only wait for one another
        try:
            return work(flags)
        except EpisodeFailed as error:
            print(f"rlrun: {error}", file=sys.stderr)
            return None


def policy_parser(command: str, description: str) -> argparse.ArgumentParser:
    """The arguments that choose a policy."""
    parser = argparse.ArgumentParser(f"rlrun {command}", description=description)
    parser.add_argument("run", metavar="RUN", type=Path, help="a run's folder")
    parser.add_argument(
        "--best", action="store_true", help="the policy that evaluated best, not the final one"
    )
    return parser


def origin(folder: Path, best: bool) -> tuple[str, str]:
    """Which of a run's policies this is, and the run's status. Warns if it did not finish."""
    try:
        status = Summary.read(folder).status
    except (OSError, ValueError):
        raise Refusal(f"{folder / SUMMARY_FILE} is missing or damaged. Restore it.") from None
    if status != "finished":
        print(f"rlrun: this run has not finished: its status is {status}.", file=sys.stderr)
    return "best" if best else "final" if status == "finished" else "latest", status


def _evaluate(flags: argparse.Namespace) -> dict[str, Any]:
    from rlrun.analysis.statistics import mean_interval
    from rlrun.policies import scoring, video
    from rlrun.policies.policy import Policy

    episodes = schema.convert("--episodes", flags.episodes, Episodes | None)
    seed = schema.convert("--seed", flags.seed, Whole | None)
    run = open_run(flags.run)
    env = open_run(flags.run, _changes(run.values, flags.overrides)).settings.env
    policy = scoring.moved(Policy.load(run.folder, run.settings, flags.best), env)
    which, status = origin(run.folder, flags.best)
    if seed is None:
        seed = scoring.unseen_seed(run.settings)
    elif seed == run.settings.seed and flags.best:
        print(f"rlrun: --seed {seed} replays the episodes that chose this policy.", file=sys.stderr)
    if flags.video:
        video.film(policy, seed, flags.video)
    episodes = episodes or run.settings.eval.episodes or UNEVALUATED_EPISODES
    returns = scoring.play(policy, episodes, seed)
    return {
        "run": str(run.folder),
        "status": status,
        "algo": run.settings.algo.name,
        "policy": which,
        "step": policy.step,
        "env": env.id,
        "kwargs": {name: v for name, v in env.kwargs.items() if name not in env.randomize},
        "randomize": env.randomize,
        LIMIT: policy.spec.max_episode_steps or run.settings.eval.max_episode_steps,
        "seed": seed,
        "episodes": len(returns),
        "mean": float(returns.mean()),
        "interval": mean_interval(returns),
        "range": [float(returns.min()), float(returns.max())],
        "std": float(returns.std()),
        "returns": returns.tolist(),
        "video": flags.video and str(flags.video),
    }


def _changes(values: Mapping[str, Any], lines: Sequence[str]) -> dict[str, Any]:
    """The keys that may differ from training, with the overrides applied."""
    env: Any = OmegaConf.create({name: values[f"env.{name}"] for name in (*RIVALS, LIMIT)})
    for line in lines:
        override = parse(line)
        key, value = override.key_or_group, override.value()
        name, *inner = key.removeprefix("env.").split(".")
        if key != f"env.{LIMIT}" and not (key.startswith("env.") and name in RIVALS):
            raise Refusal(
                f"{key} cannot be changed for an evaluation: only env.kwargs, env.randomize and"
                " env.max_episode_steps can. See rlrun eval --help for --episodes and --seed."
            )
        if override.is_sweep_override():
            hint = comma_hint(override.get_value_string())
            raise Refusal(f"{line} gives several values.{hint} Evaluate one at a time.")
        if override.is_delete():
            if len(inner) != 1 or inner[0] not in env[name]:
                raise Refusal(f"{line}: the run has no such entry of a mapping to delete.")
            del env[name][inner[0]]
            continue
        if name in RIVALS:
            for entry in inner[:1] or schema.convert(key, value, Mapping[str, Any]):
                env[RIVALS[name]].pop(entry, None)
        with hydra_errors_as_refusals():
            OmegaConf.update(env, key.removeprefix("env."), value, merge=value != {})
    changed: Any = OmegaConf.to_container(env)
    return {f"env.{name}": value for name, value in changed.items()}


def _report(result: Mapping[str, Any]) -> str:
    details = [f"{name}={value}" for name, value in result["kwargs"].items()]
    details += [
        f"{name} from {low:g} to {high:g}" for name, (low, high) in result["randomize"].items()
    ]
    interval, several = result["interval"], result["episodes"] > 1
    rows = {
        "policy": f"{result['algo']}, {result['policy']}, from step {result['step']:,}",
        "env": ", ".join([result["env"], *details]),
        "episodes": f"{result['episodes']:,}, of at most {result[LIMIT]:,} steps",
        "mean return": f"{result['mean']:.2f}",
        "95% interval": "{:.2f} to {:.2f}".format(*interval) if interval else None,
        "range": "{:.2f} to {:.2f}".format(*result["range"]) if several else None,
        "deviation": f"{result['std']:.2f}" if several else None,
        "video": result["video"],
    }
    return "\n".join(f"{name:<12}  {text}" for name, text in rows.items() if text)
