"""`rlrun report`: runs and sweeps on one HTML page, and its figures as SVG files."""

import argparse
from pathlib import Path

from rlrun.errors import Refusal
from rlrun.terminal.console import say, warn
from rlrun.wording import counted

PRINTED_NOTES = 5


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "rlrun report", description="Compare runs and sweeps on one page."
    )
    parser.add_argument(
        "folders",
        nargs="*",
        type=Path,
        default=[Path("outputs")],
        metavar="DIR",
        help="runs, sweeps, or folders that hold them; by default outputs",
    )
    parser.add_argument(
        "--out",
        metavar="FILE",
        type=Path,
        default=Path("report.html"),
        help="by default report.html, with its figures in report-figures/",
    )
    flags = parser.parse_intermixed_args(arguments)
    roots, out = [folder.expanduser() for folder in flags.folders], flags.out.expanduser()
    for root in roots:
        if not root.is_dir():
            raise Refusal(f"{root} is not a folder. Name runs or sweeps; they are under outputs/.")
    if out.suffix.lower() not in (".html", ".htm"):
        raise Refusal(f"--out {out}: the report is a web page. Give a name that ends in .html.")

    from rlrun.analysis.writing import write_report

    folder = out.with_name(f"{out.stem}-figures")
    report, notes = write_report(roots, out, folder)
    for note in notes[:PRINTED_NOTES]:
        warn(note)
    if len(notes) > PRINTED_NOTES:
        warn(f"The page has {len(notes) - PRINTED_NOTES:,} more such notes.")
    say(f"read     {report.contents}")
    say(f"report   {out}")
    if report.figures:
        say(f"figures  {folder} ({counted(len(report.figures), 'SVG file')})")
    return 0
