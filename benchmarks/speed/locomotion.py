"""Time to a good MuJoCo policy: crossq against the peers' SAC and CrossQ, each at its defaults.

Every side stops once the mean return of its last WINDOW training episodes reaches the threshold. A
time is the CPU time of the whole command, on one core and with nothing cached. A peer would take
an hour, so it is stopped at ten times rlrun's time or a little more, which gives a lower bound.
"""

import json
import math
from dataclasses import dataclass
from functools import partial
from statistics import median

from tables import Cells

from speed.machine import PEER_PYTHON
from speed.programs import summaries
from speed.rows import Contender, Figures, Record, Records, Row, number, spread
from speed.shell import RLRUN, Shell
from speed.solve import WINDOW

PEERS = {"SBX SAC": "sbx.SAC", "SBX CrossQ": "sbx.CrossQ", "SB3 SAC": "stable_baselines3.SAC"}


@dataclass(frozen=True)
class Task:
    env: str
    env_id: str
    threshold: float
    peer_seconds: int

    def rlrun(self, shell: Shell) -> Figures:
        rule = ("solved.stop=true", f"solved.threshold={self.threshold}", f"solved.window={WINDOW}")
        pair = ("algo=crossq", f"env={self.env}", f"seed={shell.round}")
        outcome = shell.cold().run(*RLRUN, *pair, *rule)
        (summary,) = summaries(outcome.folder).values()
        solved = summary["solved_at_step"] is not None
        return {"seconds": outcome.cpu_seconds, "solved": solved, "steps": summary["steps"]}

    def peer(self, name: str, shell: Shell) -> Figures:
        arguments = (PEERS[name], self.env_id, shell.round, self.threshold, WINDOW)
        command = (PEER_PYTHON, "-m", "peers.with_defaults", *arguments, self.peer_seconds)
        outcome = shell.cold().run(*command, limit_seconds=3 * self.peer_seconds)
        return json.loads(outcome.last_line)

    def row_name(self, contender: str) -> str:
        return f"locomotion/{self.env}/{contender.lower().replace(' ', '-')}"

    def rows(self) -> list[Row]:
        """One for each contender, so that each can be measured alone."""
        peers = [Contender(name, partial(self.peer, name), is_peer=True) for name in PEERS]
        return [
            Row(
                self.row_name(each.name),
                f"{each.name} to {self.threshold} on {self.env_id}",
                [each],
                rounds=1 if each.is_peer else 3,
            )
            for each in (Contender("rlrun", self.rlrun), *peers)
        ]


TASKS = [
    Task("half_cheetah", "HalfCheetah-v5", 8500, 2400),
    Task("walker2d", "Walker2d-v5", 3500, 1200),
    Task("hopper", "Hopper-v5", 2500, 540),
]
ROWS = [row for task in TASKS for row in task.rows()]


def speedup(ours: Record, theirs: Record, peer: str) -> str:
    """Of the median seed, where one that rlrun does not solve takes for ever."""
    runs = zip(ours.values("rlrun", "seconds"), ours.values("rlrun", "solved"), strict=True)
    own = [seconds if solved else math.inf for seconds, solved in runs]
    if not (own and (seconds := theirs.values(peer, "seconds"))):
        return ""
    bound = "" if all(theirs.values(peer, "solved")) else "over "
    return f"{bound}{number(median(seconds) / median(own))}x"


def cells(task: Task, name: str, records: Records) -> Cells:
    record, is_peer = records[task.row_name(name)], name in PEERS
    solved, ours = record.values(name, "solved"), records.get(task.row_name("rlrun"))
    return {
        "Task": "" if is_peer else f"{task.threshold:,} on {task.env_id}",
        "Contender": name,
        "Seeds that reached it": f"{sum(solved)} of {len(solved)}",
        "Return when stopped": spread(record.values(name, "return")) if is_peer else "",
        "1000 steps": spread([steps / 1000 for steps in record.values(name, "steps")]),
        "Seconds": spread(record.values(name, "seconds")),
        "rlrun's speed-up": speedup(ours, record, name) if is_peer and ours else "",
    }


def tables(records: Records) -> dict[str, list[Cells]]:
    pairs = [(task, name) for task in TASKS for name in ("rlrun", *PEERS)]
    measured = [(task, name) for task, name in pairs if task.row_name(name) in records]
    return {"locomotion": [cells(task, name, records) for task, name in measured]}
