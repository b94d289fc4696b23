"""Hydra's own command-line flags, and the answers to those that only ask for something."""

import argparse
from collections.abc import Sequence
from contextlib import suppress

from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser

from rlrun.config.command import ConfigFiles
from rlrun.config.composer import Composer, hydra_errors_as_refusals
from rlrun.config.limits import InterpolationBudget
from rlrun.config.overrides import Override, parse
from rlrun.errors import Refusal, did_you_mean


class Flags:
    def __init__(self, arguments: list[str]) -> None:
        self.parser = parser = get_args_parser()
        parser.prog, parser.usage = "rlrun", "rlrun [-m] [KEY=VALUE ...]; see rlrun --help"
        flags, unknown = parser.parse_known_intermixed_args(arguments)
        if unknown:
            options = [name for name in parser._option_string_actions if len(name) > 5]
            raise Refusal(
                f"{unknown[0]} is not an option."
                f"{did_you_mean(unknown[0], options)}"
                " Settings are written KEY=VALUE; see rlrun --help."
            )
        if flags.experimental_rerun:
            raise Refusal("To repeat a run, use --config-path RUN/.hydra.")
        if flags.resolve and not flags.cfg:
            raise Refusal("--resolve needs --cfg.")
        self.typed = flags
        self.overrides: list[str] = flags.overrides
        self.multirun: bool = flags.multirun
        self.files = ConfigFiles(flags.config_dir, flags.config_path, flags.config_name)
        self.is_question = bool(
            flags.cfg or flags.info or flags.hydra_help or flags.shell_completion
        )

    @hydra_errors_as_refusals()
    def answer(self) -> None:
        """Hydra prints it."""
        typed = [parse(line) for line in self.overrides]
        composer = self.files.composer(typed)
        with InterpolationBudget():
            _answer(composer, typed, self.typed, self.parser)


def _answer(
    composer: Composer,
    typed: Sequence[Override],
    flags: argparse.Namespace,
    parser: argparse.ArgumentParser,
) -> None:
    hydra = Hydra("rlrun", composer)
    if flags.shell_completion:
        try:
            with suppress(Refusal):  # a line that is still being typed may well be wrong
                hydra.shell_completion(composer.config_name, flags.overrides)
        except ValueError as error:
            raise Refusal(" ".join(str(error).split())) from None
        return
    if flags.multirun and any(override.is_sweep_override() for override in typed):
        raise Refusal("Only one job's config can be shown. Give each key one value.")
    composer.check(typed)
    if flags.hydra_help:
        hydra.hydra_help(composer.config_name, parser, flags)
    elif flags.cfg:
        hydra.show_cfg(
            composer.config_name, flags.overrides, flags.cfg, flags.package, flags.resolve
        )
    else:
        lines = composer.resolver.stack(typed).lines
        about_files = flags.info.startswith("defaults")
        hydra.show_info(flags.info, composer.config_name, lines if about_files else flags.overrides)
