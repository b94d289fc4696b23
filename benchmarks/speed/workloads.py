"""S1 to S8 and the GPU's rows: rlrun and its peers on the same work."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from peers.protocol import Work
from tables import Cells

from speed.programs import SB3, Peer, Rlrun, timing, whole
from speed.rows import Contender, Figures, Record, Records, Row, judged, number, ratios, spread
from speed.shell import Shell
from speed.works import A2C, DQN, PPO, SAC, TD0, TD3, sweep, tweak

PROGRAMS: dict[str, Rlrun | Peer] = {
    "rlrun": Rlrun(),
    "rlrun, Gymnasium env": Rlrun(overrides=("env.backend=gymnasium",)),
    "rlrun, eager": Rlrun("eager"),
    "rlrun, bf16": Rlrun(precision="bf16"),
    "SB3": SB3,
    "SBX": Peer("with_sbx", compiles=True),
    "Rejax": Peer("with_rejax", compiles=True),
    "plain PyTorch": Peer("with_torch"),
}
BASELINES = ("SB3", "SBX")
EVERY_PEER = (*BASELINES, "Rejax")


@dataclass(frozen=True)
class Workload:
    description: str
    work: Work
    steps: Mapping[str, int]  # by contender; where rates are compared, a second or two of training
    targets: list[tuple[str, float, tuple[str, ...]]]  # who, how many times, the fastest of whom
    whole_command: bool = False  # compare the commands' times, not their steady rates

    def speedups(self, record: Record, name: str, peer: str) -> list[float]:
        if self.whole_command:
            return ratios(record.values(peer, "seconds"), record.values(name, "seconds"))
        return ratios(record.values(name, "rate"), record.values(peer, "rate"))

    def caches(self, program: Rlrun | Peer, shell: Shell) -> Shell:
        return shell.own_caches(f"{program.cache_name} {self.work}")

    def cold_start(self, program: Rlrun | Peer, shell: Shell) -> Figures:
        """The shortest run, unless an earlier one has filled the caches for this work."""
        shell = self.caches(program, shell)
        if not program.compiles or shell.graphs.exists():
            return {}
        return whole(program, self.work, self.work.shortest, shell)

    def contender(self, name: str) -> Contender:
        program = PROGRAMS[name]
        return Contender(
            name,
            lambda shell: timing(program, self.work, self.steps[name], self.caches(program, shell)),
            partial(self.cold_start, program),
            isinstance(program, Peer),
        )


WORKLOADS = {
    "speed/S1": Workload(
        "PPO, CartPole, 4 envs x 128 steps, 4 epochs, batch 128, 64x64",
        PPO,
        {
            "rlrun": 200_000,
            "SB3": 15_000,
            "rlrun, Gymnasium env": 100_000,
            "SBX": 15_000,
            "rlrun, eager": 30_000,
            "Rejax": 400_000,
        },
        [
            ("rlrun", 15, BASELINES),
            ("rlrun, Gymnasium env", 10, BASELINES),
            ("rlrun, eager", 2.5, BASELINES),
        ],
    ),
    "speed/S2": Workload(
        "A2C, CartPole, 8 envs x 5 steps, 64x64",
        A2C,
        {"rlrun": 300_000, "SB3": 20_000},
        [("rlrun", 15, ("SB3",))],
    ),
    "speed/S3": Workload(
        "one-step actor-critic, CartPole, an update every step, 32 hidden",
        TD0,
        {"rlrun": 50_000, "plain PyTorch": 3_000},
        [("rlrun", 15, ("plain PyTorch",))],
    ),
    "speed/S4": Workload(
        "S1 as a sweep, 8 rates x 4 seeds x 100k steps, whole command",
        sweep(PPO, 32),
        dict.fromkeys(("rlrun", "Rejax", "SB3"), 100_000),
        [("rlrun", 2, ("Rejax",)), ("rlrun", 25, ("SB3",))],
        whole_command=True,
    ),
    "speed/S5": Workload(
        "S1 for 500k steps, whole command",
        PPO,
        dict.fromkeys(("rlrun", "Rejax"), 500_000),
        [("rlrun", 2, ("Rejax",))],
        whole_command=True,
    ),
    "speed/S6": Workload(
        "DQN, CartPole, 64x64, batch 64, an update every 4 steps",
        DQN,
        {"rlrun": 80_000, "SB3": 8_000, "SBX": 8_000, "Rejax": 80_000},
        [("rlrun", 10, BASELINES)],
    ),
    **{
        f"speed/S7/{work.algo}": Workload(
            f"{work.algo.upper()}, Pendulum, 256x256, batch 256, an update every step",
            work,
            {"rlrun": 700, "SB3": 400, "rlrun, bf16": 1000, "SBX": 500, "Rejax": 600},
            [("rlrun", 1, EVERY_PEER), ("rlrun, bf16", 2, EVERY_PEER)],
        )
        for work in (SAC, TD3)
    },
    "speed/S8": Workload(
        "PPO, HalfCheetah, 1 env x 2048 steps, 10 epochs, batch 64, 64x64",
        replace(
            tweak(PPO, rollout_steps=2048, epochs=10, batch_size=64),
            env_id="HalfCheetah-v5",
            num_envs=1,
            eval_episodes=1,
        ),
        {"rlrun": 10 * 2048, "SB3": 3 * 2048, "SBX": 3 * 2048},
        [("rlrun", 5, BASELINES)],
    ),
    **{
        f"gpu/{work.algo}": Workload(
            f"S7's {work.algo.upper()} on the GPU",
            replace(work, device="cuda"),
            {"rlrun": 10_000, "SB3": 1_500},
            [("rlrun", 5, ("SB3",))],
        )
        for work in (SAC, TD3)
    },
    "gpu/sweep": Workload(
        "S1 on the GPU, 8 rates x 32 seeds x 20k steps, whole command",
        replace(sweep(PPO, 256), device="cuda"),
        dict.fromkeys(("rlrun", "SB3"), 20_000),
        [("rlrun", 1, ("SB3",))],
        whole_command=True,
    ),
}
ROWS = [Row(name, w.description, list(map(w.contender, w.steps))) for name, w in WORKLOADS.items()]


def label(name: str) -> str:
    return name.removeprefix("speed/").replace("/", " ")


def speedups(records: Records) -> dict[str, dict[str, list[float]]]:
    """Of plain rlrun over each peer."""
    return {
        f"{label(name)}: {', '.join(workload.description.split(', ')[:2])}": {
            peer: workload.speedups(records[name], "rlrun", peer)
            for peer in workload.steps
            if isinstance(PROGRAMS[peer], Peer)
        }
        for name, workload in WORKLOADS.items()
        if name in records
    }


def target_cells(name: str, workload: Workload, record: Record) -> list[Cells]:
    rows = []
    for contender, times, peers in workload.targets:
        against = [workload.speedups(record, contender, peer) for peer in peers]
        least = [min(in_round) for in_round in zip(*against, strict=False)]
        rows.append(
            {
                "Work": "" if rows else f"{label(name)}: {workload.description}",
                "Contender": contender,
                "Against": ("the fastest of " if len(peers) > 1 else "") + ", ".join(peers),
                "Speed-up": judged(least, "x", least=times),
                "Target": f"{times:g}x",
            }
        )
    return rows


def rate_cells(name: str, workload: Workload, record: Record) -> list[Cells]:
    rows = []
    for contender in sorted(workload.steps, key=lambda each: isinstance(PROGRAMS[each], Peer)):
        values = partial(record.values, contender)
        cold = contender in record.results and record.results[contender].prepared.get("seconds")
        is_peer = isinstance(PROGRAMS[contender], Peer)
        rows.append(
            {
                "Work": "" if rows else label(name),
                "Contender": contender,
                "1000 steps/s": spread([rate / 1000 for rate in values("rate")]),
                "Command, s": spread(values("seconds")) if workload.whole_command else "",
                "rlrun's speed-up": spread(workload.speedups(record, "rlrun", contender), "x")
                * is_peer,
                "Warm start, s": spread(values("start_seconds")),
                "Cold start, s": number(cold) if cold else "",
            }
        )
    return rows


def tables(records: Records) -> dict[str, list[Cells]]:
    done = [(name, each, records[name]) for name, each in WORKLOADS.items() if name in records]
    return {
        "targets": [cells for each in done for cells in target_cells(*each)],
        "rates": [cells for each in done for cells in rate_cells(*each)],
    }
