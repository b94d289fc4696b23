"""`rlrun tune`: a search for good settings."""

import argparse
from pathlib import Path
from typing import get_args

from rlrun.cli.reporter import CommandReporter
from rlrun.tune.options import COUNTS, SAMPLER, Sampler
from rlrun.tune.start import resume_search, start_search

# name: (metavar, help)
ABOUT = {
    "trials": ("N", "settings to try"),
    "seeds": ("K", "runs of each trial"),
    "batch": ("B", "trials that train together before the next are chosen"),
    "confirm": ("C", "fresh seeds on which the winner is trained again"),
}

EPILOG = """\
searched keys, in quotes for the shell; all other overrides are fixed:
  'optimizer.lr=tag(log,interval(1e-5,1e-2))'   a real number, on a log scale
  'algo.gamma=interval(0.9,0.999)'              a real number
  'algo.epochs=int(interval(1,10))'             a whole number
  'algo.rollout_steps=range(8,33,8)'            8, 16, 24 or 32
  'network.hidden=[32],[64,64]' optimizer=adam,rmsprop
                                                one of the choices"""


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "rlrun tune",
        description="Search for good settings, confirm them, and write them as an experiment.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", default=[])
    for name, (metavar, text) in ABOUT.items():
        parser.add_argument(f"--{name}", metavar=metavar, help=f"{text} (default: {COUNTS[name]})")
    parser.add_argument("--sampler", choices=get_args(Sampler), help=f"(default: {SAMPLER})")
    parser.add_argument("--no-early-stop", action="store_true", help="train poor trials to the end")
    parser.add_argument("--config-dir", metavar="DIR", help="also look for YAML files in DIR")
    parser.add_argument("--resume", metavar="DIR", help="go on with a search; --trials extends it")
    flags = vars(parser.parse_intermixed_args(arguments))
    lines = flags.pop("overrides")
    reporter = CommandReporter()
    if folder := flags.pop("resume", None):
        changes = [f"{name}={value}" for name, value in flags.items()]
        searched = resume_search(Path(folder).expanduser(), [*changes, *lines], reporter)
    else:
        searched = start_search(
            lines,
            reporter,
            counts=flags,
            sampler=flags.get("sampler", SAMPLER),
            stop_early="no_early_stop" not in flags,
            config_dir=flags.get("config_dir"),
        )
    reporter.show_result(searched)
    return searched.exit_status
