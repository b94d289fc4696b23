"""`rlrun list`: the options of each config group, described by their files' top comments."""

import argparse

from rich.table import Column, Table

from rlrun.config import files
from rlrun.terminal.console import say, show

GROUPS = ("algo", "env", "network", "optimizer", "experiment")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("rlrun list", description="Show each group's options.")
    parser.add_argument("--config-dir", "-cd", metavar="DIR", help="include your own files")
    typed = parser.parse_args(arguments).config_dir
    folders = [files.config_folder(typed, "--config-dir"), files.CONF] if typed else [files.CONF]
    for group in GROUPS:
        options = {file.stem: file for folder in folders for file in folder.glob(f"{group}/*.yaml")}
        table = Table(Column(style="bold", no_wrap=True), box=None, show_header=False)
        for name, file in sorted(options.items()):
            spaces = ", ".join(files.actions(file))
            table.add_row(f" {name}", files.description(file) + (spaces and f" Actions: {spaces}."))
        say(f"{group}=")
        show(table)
        say()
    say("Any other Gymnasium env: env.id=ID. Every key and its value: rlrun --cfg job.")
    return 0
