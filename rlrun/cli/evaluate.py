"""`rlrun eval`: a saved policy's return on Gymnasium's own env."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from rlrun.terminal.console import say, warn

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
            warn(str(error))
            return None


def policy_parser(command: str, description: str) -> argparse.ArgumentParser:
    """The arguments that choose a policy."""
    parser = argparse.ArgumentParser(f"rlrun {command}", description=description)
    parser.add_argument("run", metavar="RUN", type=Path, help="a run's folder")
    parser.add_argument(
        "--best", action="store_true", help="the policy that evaluated best, not the final one"
    )
    return parser


def _evaluate(flags: argparse.Namespace) -> dict[str, Any]:
    from rlrun.policies.evaluation import evaluate_run

    options = {name: getattr(flags, name) for name in ("episodes", "seed", "best", "video")}
    return asdict(evaluate_run(flags.run, flags.overrides, warn, **options))


def _report(result: Mapping[str, Any]) -> str:
    details = [f"{name}={value}" for name, value in result["kwargs"].items()]
    details += [
        f"{name} from {low:g} to {high:g}" for name, (low, high) in result["randomize"].items()
    ]
    interval, several = result["interval"], result["episodes"] > 1
    rows = {
        "policy": f"{result['algo']}, {result['policy']}, from step {result['step']:,}",
        "env": ", ".join([result["env"], *details]),
        "episodes": f"{result['episodes']:,}, of at most {result['max_episode_steps']:,} steps",
        "mean return": f"{result['mean']:.2f}",
        "95% interval": "{:.2f} to {:.2f}".format(*interval) if interval else None,
        "range": "{:.2f} to {:.2f}".format(*result["range"]) if several else None,
        "deviation": f"{result['std']:.2f}" if several else None,
        "video": result["video"],
    }
    return "\n".join(f"{name:<12}  {text}" for name, text in rows.items() if text)
