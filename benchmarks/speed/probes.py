"""rlrun's command line with one part replaced: python -m speed.probes choice|unlogged ARGUMENTS"""

import json
import sys
from bisect import bisect_left
from dataclasses import replace
from unittest.mock import patch

from rlrun.cli.main import main

LENGTHS = [round(10 ** (3 + n / 25)) for n in range(126)]  # from a thousand steps to 100 million


def choice() -> int:
    """Print the index of the first length at which `engine=auto` compiles, and train nothing."""
    from rlrun.launch.grouping import make_chunks

    def search(jobs, *others, **named):
        def compiles(steps: int) -> bool:
            longer = [replace(j, settings=replace(j.settings, total_steps=steps)) for j in jobs]
            return make_chunks(longer, *others, **named)[0].engine == "compiled"

        print(json.dumps(bisect_left(LENGTHS, True, key=compiles)))
        sys.exit()

    with patch("rlrun.launch.jobs.make_chunks", search):
        return main()


def unlogged() -> int:
    """Train without writing episodes or points."""
    methods = dict.fromkeys(("episode", "point", "flush"), lambda *arguments: None)
    with patch.multiple("rlrun.records.writer.RunWriter", **methods):
        return main()


if __name__ == "__main__":
    sys.exit({"choice": choice, "unlogged": unlogged}[sys.argv.pop(1)]())
