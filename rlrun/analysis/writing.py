"""Writes a report's page and its figures, in place of those of an earlier one."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rlrun.analysis.gathering import gather
from rlrun.analysis.report import Report, build
from rlrun.errors import Refusal
from rlrun.output import drafting, own_text

MARK = "rlrun report"  # near the top of each file that this command writes, and so may replace


def write_report(roots: Sequence[Path], out: Path, folder: Path) -> tuple[Report, list[str]]:
    """Figures go into `folder`. Also returns a note on each run that is left out or incomplete."""
    configurations, notes = gather(roots)
    if not configurations:
        hint = notes[0] if notes else "Runs are under outputs/."
        raise Refusal(f"There is no run to report in {', '.join(map(str, roots))}. {hint}")
    with drafting(out) as draft:
        earlier = own_text(out, MARK)
        report = build(configurations, notes, list(map(str, roots)), MARK)
        draft.write_text(report.page, encoding="utf-8", errors="replace")
        _write_figures(report.figures, folder, earlier)

    return report, notes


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
