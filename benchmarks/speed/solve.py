"""Time to solve: rlrun's presets against Stable-Baselines3 with RL Zoo's settings.

Both sides stop once the mean return of their last WINDOW training episodes reaches the threshold,
or else at the end of their own budget. Each round is a seed, and its time is the whole command's.
"""

import json
import math
from dataclasses import dataclass
from statistics import median

from tables import Cells

from speed.machine import PEER_PYTHON, SWEEP_CORES
from speed.programs import summaries
from speed.rows import Contender, Figures, Record, Records, Row, judged, spread
from speed.shell import RLRUN, Shell

WINDOW = 20
SEEDS = 5
TARGETS = {"rlrun, cold": 3, "rlrun, warm": 10}


@dataclass(frozen=True)
class Task:
    env_id: str
    threshold: float
    algo: str
    env: str

    def rlrun(self, shell: Shell, engine: str, *overrides: str) -> Figures:
        rule = ("solved.stop=true", f"solved.threshold={self.threshold}", f"solved.window={WINDOW}")
        pair = (f"algo={self.algo}", f"env={self.env}", f"seed={shell.round}", f"engine={engine}")
        outcome = shell.run(*RLRUN, *pair, *rule, *overrides)
        (summary,) = summaries(outcome.folder, engine).values()
        solved = summary["solved_at_step"] is not None
        return {"seconds": outcome.seconds, "solved": solved, "steps": summary["steps"]}

    def zoo(self, shell: Shell) -> Figures:
        arguments = (self.env_id, shell.round, self.threshold, WINDOW)
        outcome = shell.run(PEER_PYTHON, "-m", "peers.with_zoo", *arguments)
        return {"seconds": outcome.seconds, **json.loads(outcome.last_line)}

    def contenders(self) -> list[Contender]:
        return [
            Contender("SB3", self.zoo, is_peer=True),
            Contender("rlrun, cold", lambda shell: self.rlrun(shell.cold(), "auto")),
            Contender(
                "rlrun, warm",
                lambda shell: self.rlrun(shell, "compiled"),
                lambda shell: self.rlrun(shell, "compiled", "max_episodes=20"),
            ),
        ]


TASKS = {
    "solve/cartpole": Task("CartPole-v1", 475, "ppo", "cartpole"),
    "solve/pendulum": Task("Pendulum-v1", -200, "sac", "pendulum"),
    "solve/lander": Task("LunarLander-v3", 200, "ppo", "lunar_lander"),
}
ROWS = [
    Row(
        name, f"{t.algo.upper()} to {t.threshold} on {t.env_id}", t.contenders(), SEEDS, SWEEP_CORES
    )
    for name, t in TASKS.items()
]


def speedup(record: Record, name: str) -> list[float]:
    """Of the median seed. An unsolved one takes for ever for rlrun, and its budget for SB3."""
    runs = zip(record.values(name, "seconds"), record.values(name, "solved"), strict=True)
    ours = [seconds if solved else math.inf for seconds, solved in runs]
    theirs = record.values("SB3", "seconds")
    return [median(theirs) / median(ours)] if ours and theirs else []


def speedups(records: Records) -> dict[str, dict[str, list[float]]]:
    return {
        f"solve {task.env_id}{name.removeprefix('rlrun')}": {"SB3": speedup(records[row], name)}
        for row, task in TASKS.items()
        if row in records
        for name in TARGETS
    }


def cells(row: Row, record: Record, name: str) -> Cells:
    solved, target = record.values(name, "solved"), TARGETS.get(name)
    return {
        "Task": "" if target else row.description,
        "Contender": name,
        "Seeds solved": f"{sum(solved)} of {len(solved)}",
        "1000 steps": spread([steps / 1000 for steps in record.values(name, "steps")]),
        "Seconds": spread(record.values(name, "seconds")),
        "Speed-up": judged(speedup(record, name), "x", least=target) if target else "",
        "Target": f"{target}x" if target else "",
    }


def tables(records: Records) -> dict[str, list[Cells]]:
    done = [row for row in ROWS if row.name in records]
    return {"solve": [cells(r, records[r.name], name) for r in done for name in ("SB3", *TARGETS)]}
