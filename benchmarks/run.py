"""Time rlrun beside other RL libraries, on the same work and the same cores (Linux only)."""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from speed import machine, results
from speed.rows import Record, Records, Row, measure
from speed.shell import Shell

console = Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else 160)


def matching(patterns: list[str]) -> list[Row]:
    return [
        r for r in results.ROWS if any(fnmatchcase(f"/{r.name}/", f"*/{p}/*") for p in patterns)
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{row.name:<32}{row.description}" for row in results.ROWS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", default=["*"], help="parts of names, as in S6 wide/dict 'envs-*'")
    add("--rounds", type=int, help="default: 3, but 5 seeds to solve and 1 for the long rows")
    add(
        "--alone",
        action="store_true",
        help="hold rlrun against the peers' stored figures; save nothing",
    )
    add(
        "--out",
        type=Path,
        default=results.RESULTS,
        help="another file, which leaves the docs as they are",
    )
    add("--tables-only", action="store_true", help="show and publish the stored results")
    arguments = parser.parse_args()
    if unknown := [pattern for pattern in arguments.rows if not matching([pattern])]:
        parser.error(f"no row matches {', '.join(unknown)}: --help lists them")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not arguments.out.parent.is_dir() or arguments.out.is_dir():
        parser.error(f"--out: {arguments.out} is not a file in an existing folder")
    if sys.platform != "linux":
        parser.error("pinning the contenders to cores needs Linux")
    return arguments


def show(records: Records) -> None:
    for rows in filter(None, results.tables(records).values()):
        table = Table(*(Column(name, overflow="fold") for name in rows[0]), box=box.SIMPLE_HEAD)
        for cells in rows:
            table.add_row(*(cell.replace("**", "") for cell in cells.values()))
        console.print(table)


def run(rows: list[Row], arguments: argparse.Namespace, caches: Path) -> dict[str, Record]:
    """Each row is saved as it ends, so that a later failure loses nothing."""
    records = {}
    for row in rows:
        if row.name.startswith("gpu/") and not machine.gpu_name():
            console.print(f"{row.name}: left out, as there is no GPU")
            continue
        console.print(f"{time.strftime('%H:%M:%S')} {row.name}: {row.description}")
        contenders = [each for each in row.contenders if not (arguments.alone and each.is_peer)]
        chosen = replace(row, contenders=contenders, rounds=arguments.rounds or row.rounds)
        with tempfile.TemporaryDirectory(dir=caches) as scratch:
            measured = measure(
                chosen, Shell(Path(scratch), caches, caches / "numba"), console.print
            )
        stored = results.read(arguments.out)
        if arguments.alone and row.name in stored:
            measured = {**stored[row.name].results, **measured}
        records[row.name] = Record(time.strftime("%Y-%m-%d"), machine.describe(), measured)
        if not arguments.alone:
            results.write(stored | {row.name: records[row.name]}, arguments.out)
    return records


def main() -> int:
    arguments = parse_arguments()
    rows = matching(arguments.rows)
    if arguments.tables_only:
        stored = results.read(arguments.out)
        records = {row.name: stored[row.name] for row in rows if row.name in stored}
    else:
        machine.install_peers()
        with tempfile.TemporaryDirectory(prefix="rlrun-bench-") as caches:
            records = run(rows, arguments, Path(caches))
    show(records)
    publishes = arguments.out == results.RESULTS and not arguments.alone
    if publishes and (homeless := results.publish(results.read(arguments.out))):
        console.print(f"{results.PAGE} has no place for: {', '.join(homeless)}")
    failed = [name for name, r in records.items() if any(e.error for e in r.results.values())]
    if failed:
        console.print(f"A contender failed in: {', '.join(failed)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
