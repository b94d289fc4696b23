"""`rlrun` without a command: one run or a sweep."""

from rlrun.cli.reporter import CommandReporter
from rlrun.config.flags import Flags
from rlrun.launch.start import start


def main(arguments: list[str]) -> int:
    flags = Flags(arguments)
    if flags.is_question:
        flags.answer()
        return 0
    reporter = CommandReporter()
    launched = start(flags.overrides, flags.files, reporter, sweep=flags.multirun or None)
    reporter.show_result(launched)
    return launched.exit_status
