"""The stored records, and the tables and chart that are made from them."""

import json
from dataclasses import asdict
from pathlib import Path

from tables import Cells, fill

from speed import chart, commands, locomotion, overhead, solve, survey, workloads
from speed.machine import HERE, ROOT
from speed.rows import Record, Records, Result

PARTS = (workloads, overhead, solve, locomotion, survey, commands)
ROWS = [row for part in PARTS for row in part.ROWS]
RESULTS = HERE / "speed.json"
PAGE = ROOT / "docs" / "benchmarks.md"
CHART = ROOT / "docs" / "images" / "speed.svg"


def read(path: Path) -> dict[str, Record]:
    stored = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    return {
        name: Record(
            row["date"], row["machine"], {k: Result(**v) for k, v in row["results"].items()}
        )
        for name, row in stored.items()
    }


def write(records: Records, path: Path) -> None:
    """One line for each row, so that a diff shows which rows moved."""
    names = [row.name for row in ROWS if row.name in records]
    lines = ",\n".join(f'  "{name}": {json.dumps(asdict(records[name]))}' for name in names)
    path.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


def machine_cells(records: Records) -> list[Cells]:
    parts: dict[tuple[tuple[str, str], ...], dict[str, None]] = {}
    for name, record in records.items():
        cells = (("Date", record.date), *record.machine.items())
        parts.setdefault(cells, {})[name.partition("/")[0]] = None
    return [{"Parts": ", ".join(names), **dict(cells)} for cells, names in parts.items()]


def tables(records: Records) -> dict[str, list[Cells]]:
    return {name: rows for part in PARTS for name, rows in part.tables(records).items()}


def publish(records: Records) -> list[str]:
    """Rewrite the page and the chart. Returns the tables for which the page has no place."""
    filled = tables(records) | {"machine": machine_cells(records)}
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(fill(page, filled), encoding="utf-8")
    if speedups := workloads.speedups(records) | solve.speedups(records):
        chart.draw(speedups, CHART)
    return [name for name in filled if f"<!-- {name} -->" not in page]
