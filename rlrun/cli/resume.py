"""`rlrun resume`: go on with a run, a sweep or a search."""

import argparse
from pathlib import Path

from rlrun.cli.reporter import CommandReporter
from rlrun.config.saved import CHANGEABLE
from rlrun.tune.start import resume_any


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("rlrun resume", description="Go on with a run or a sweep.")
    parser.add_argument("folder", type=Path, metavar="DIR", help="the run's or the sweep's folder")
    keys = (
        f"{', '.join(CHANGEABLE)}, hydra/launcher, hydra.launcher.*;"
        " for a search of rlrun tune, trials and workers"
    )
    parser.add_argument("changes", nargs="*", metavar="KEY=VALUE", help=keys)
    typed = parser.parse_args(arguments)
    reporter = CommandReporter()
    result = resume_any(typed.folder.expanduser(), typed.changes, reporter)
    reporter.show_result(result)
    return result.exit_status
