"""Every command, on a small and a large input, beside the least that such work could take."""

import shlex
import sys
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from tables import Cells

from speed.machine import SWEEP_CORES
from speed.programs import SB3, Rlrun, timing, whole
from speed.rows import Contender, Figures, Measure, Records, Row, ratios, spread
from speed.shell import RLRUN, Shell
from speed.works import A2C, sweep

TRAIN = "algo=a2c env=pendulum engine=eager eval.episodes=1"
RUN = f"{TRAIN} total_steps=5000 hydra.run.dir=run"
LARGE_RUN = "algo=sac engine=eager network.hidden=[1024,1024] total_steps=1 hydra.run.dir=run"
SWEEP = f"-m {TRAIN} total_steps=2000 optimizer.lr=1e-4,3e-4,1e-3,3e-3 hydra.sweep.dir=run"
EXPORT = (
    "import torch; from torch.nn import Linear, Sequential, Tanh; net = Sequential("
    "Linear(3, {0}), Tanh(), Linear({0}, {0}), Tanh(), Linear({0}, 1)).eval(); "
    "torch.onnx.export(net, (torch.zeros(2, 3),), 'policy.onnx')"
)
PLOT = (
    "from matplotlib.figure import Figure; f = Figure(); f.subplots().plot([1]); f.savefig('f.svg')"
)


def rlrun(line: str, after: str = "") -> Measure:
    """Times `line`, in the folder in which `after` has run."""

    def measure(shell: Shell) -> Figures:
        run = partial(shell.run, *RLRUN, cores=SWEEP_CORES, cwd=shell.new_folder())
        if after:
            run(*shlex.split(after))
        return {"seconds": run(*shlex.split(line)).seconds}

    return measure


def python(code: str) -> Measure:
    return lambda shell: {
        "seconds": shell.run(sys.executable, "-c", code, cores=SWEEP_CORES).seconds
    }


@dataclass(frozen=True)
class Command:
    description: str
    measure: Measure
    floor_name: str
    floor: Measure


def evaluation(episodes: int) -> Command:
    work = replace(A2C, env_id="Pendulum-v1", eval_episodes=episodes)
    ours = rlrun(f"eval run --episodes {episodes}", RUN)
    return Command(f"{episodes:,} Pendulum episodes", ours, "SB3", partial(whole, SB3, work, 1))


def export(width: int, run: str) -> Command:
    ours = rlrun("export run --out policy.onnx", run)
    return Command(f"{width}x{width}", ours, "`torch.onnx.export`", python(EXPORT.format(width)))


def explain(description: str, run: str) -> Command:
    floor = rlrun("eval run --episodes 1", run)
    return Command(description, rlrun("explain run", run), "`eval`, one episode", floor)


def tune(trials: int) -> Command:
    line = f"{TRAIN} total_steps=10000"
    space = "'optimizer.lr=tag(log,interval(1e-5,1e-2))'"
    ours = rlrun(f"tune --trials {trials} --seeds 2 {line} {space}")
    floor = rlrun(f"-m {line} seed=range({2 * trials})")
    return Command(f"{trials} trials x 2 seeds", ours, "a sweep of as many jobs", floor)


THOUSAND = sweep(replace(A2C, eval_episodes=1), 1000)
COMMANDS = {
    "multirun-1": Command(
        "one job", rlrun(f"-m {TRAIN} total_steps=5000"), "a plain run", rlrun(RUN)
    ),
    "multirun-1000": Command(
        "1,000 jobs of 1,000 steps",
        partial(whole, Rlrun("auto"), THOUSAND, 1000),
        "SB3",
        partial(timing, SB3, THOUSAND, 1000),
    ),
    "resume-1": Command(
        "a run, to twice its steps",
        rlrun("resume run total_steps=10000", RUN),
        "the first half",
        rlrun(RUN),
    ),
    "resume-64": Command(
        "64 jobs, to twice their steps",
        rlrun("resume run total_steps=4000", f"{SWEEP} seed=range(16)"),
        "the first half",
        rlrun(f"{SWEEP} seed=range(16)"),
    ),
    "eval-10": evaluation(10),
    "eval-1000": evaluation(1000),
    "export-64": export(64, RUN),
    "export-1024": export(1024, LARGE_RUN),
    "report-1": Command("one run", rlrun("report run", RUN), "one plot", python(PLOT)),
    "report-200": Command(
        "200 runs", rlrun("report run", f"{SWEEP} seed=range(50)"), "one plot", python(PLOT)
    ),
    "explain-corridor": explain(
        "the corridor", "experiment=corridor engine=eager hydra.run.dir=run"
    ),
    "explain-frames": explain("200 frames of Pendulum", RUN),
    "tune-4": tune(4),
    "tune-24": tune(24),
}
ROWS = [
    Row(
        f"wide/commands/{name}",
        command.description,
        # The first run of all fills numba's cache.
        [Contender("rlrun", command.measure, rlrun(RUN)), Contender("floor", command.floor)],
        rounds=1,
    )
    for name, command in COMMANDS.items()
]


def tables(records: Records) -> dict[str, list[Cells]]:
    rows = []
    for name, command in COMMANDS.items():
        if record := records.get(f"wide/commands/{name}"):
            ours, floor = (record.values(each, "seconds") for each in ("rlrun", "floor"))
            cells = {
                "Command": f"`{name}`: {command.description}",
                "Seconds": spread(ours),
                "Against": f"{command.floor_name}: {spread(floor, ' s')}",
                "Times as long": spread(ratios(ours, floor), "x"),
            }
            rows.append((median(ratios(floor, ours) or [0]), cells))
    return {"commands": [cells for _, cells in sorted(rows, key=lambda row: row[0])]}
