"""`rlrun report`: runs and sweeps on one HTML page, and its figures as SVG files."""

import argparse
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from rlrun.cli.terminal import say
from rlrun.errors import Refusal
from rlrun.output import drafting, own_text
from rlrun.wording import counted

MARK = "rlrun report"  # near the top of each file that this command writes, and so may replace
PRINTED_NOTES = 5


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(MARK, description="Compare runs and sweeps on one page.")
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

    from rlrun.analysis.gathering import gather
    from rlrun.analysis.report import build

    configurations, notes = gather(roots)
    if not configurations:
        hint = notes[0] if notes else "Runs are under outputs/."
        raise Refusal(f"There is no run to report in {', '.join(map(str, roots))}. {hint}")
    folder = out.with_name(f"{out.stem}-figures")
    with drafting(out) as draft:
        earlier = own_text(out, MARK)
        report = build(configurations, notes, list(map(str, roots)), MARK)
        draft.write_text(report.page, encoding="utf-8", errors="replace")
        _write_figures(report.figures, folder, earlier)

    for note in notes[:PRINTED_NOTES]:
        print(f"rlrun: {note}", file=sys.stderr)
    if len(notes) > PRINTED_NOTES:
        print(
            f"rlrun: The page has {len(notes) - PRINTED_NOTES:,} more such notes.", file=sys.stderr
        )
    say(f"read     {report.contents}")
    say(f"report   {out}")
    if report.figures:
        say(f"figures  {folder} ({counted(len(report.figures), 'SVG file')})")
    return 0


def _write_figures(figures: Mapping[str, str], folder: Path, earlier_page: str) -> None:
    """The earlier page's figures go, so that none is taken for one of this report."""
    if folder.is_file():
        raise Refusal(f"{folder} is a file, and the figures go there. Choose another --out.")
    stale = set(re.findall(r'data-file="([\w.-]+\.svg)"', earlier_page)) - set(figures)
    for name in [*figures, *stale]:
        own_text(folder / name, MARK)
    for name, svg in figures.items():
        with drafting(folder / name) as draft:
            draft.write_text(svg, encoding="utf-8", errors="replace")
    for name in stale:
        (folder / name).unlink(missing_ok=True)
