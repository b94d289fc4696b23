"""Markdown tables, and their places in a page of the manual."""

import re
from collections.abc import Mapping

Cells = dict[str, str]  # one row, by column


def markdown_table(rows: list[Cells]) -> str:
    if not rows:
        return ""
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def fill(page: str, tables: Mapping[str, list[Cells]]) -> str:
    """`page`, with a new table between each `<!-- NAME -->` and `<!-- end -->`."""
    for name, rows in tables.items():
        slot = rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
        page = re.sub(slot, f"\n{markdown_table(rows)}\n", page, count=1, flags=re.DOTALL)
    return page
