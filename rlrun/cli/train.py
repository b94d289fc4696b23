"""`rlrun` without a command: one run or a sweep."""

from rlrun.cli.frontend import CommandFrontend
from rlrun.config.flags import Flags
from rlrun.launch.start import start


def main(arguments: list[str]) -> int:
    flags = Flags(arguments)
    if flags.is_question:
        flags.answer()
        return 0
    frontend = CommandFrontend()
    launched = start(flags.overrides, flags.files, frontend, sweep=flags.multirun or None)
    frontend.show_result(launched)
    return launched.exit_status
