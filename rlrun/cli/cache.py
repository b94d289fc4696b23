"""`rlrun cache`: where the compiled graphs are, and how much room they take."""

import argparse

from rlrun.engine import cache


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("rlrun cache", description="Show the compiled graphs' cache.")
    parser.add_argument("--clear", action="store_true", help="delete graphs and failed builds")
    clear = parser.parse_args(arguments).clear
    entries, size = cache.usage()
    contents = f"{entries} {'entry' if entries == 1 else 'entries'}, {size / 2**20:,.1f} MiB"
    if clear:
        cache.clear()
        print(f"Cleared {cache.folder()}: {contents}")
    else:
        print(f"{cache.folder()}: {contents} of at most {cache.LIMIT_BYTES / 2**20:,.0f} MiB")
    return 0
