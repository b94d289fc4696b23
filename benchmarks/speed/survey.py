"""Training of every kind, on both engines beside Stable-Baselines3, and `engine=auto`'s choices."""

import sys
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from peers.protocol import Work
from tables import Cells

from speed.machine import CORES, ROOT, SWEEP_CORES
from speed.probes import LENGTHS
from speed.programs import SB3, Rlrun, timing
from speed.rows import Contender, Figures, Record, Records, Row, judged, number, ratios, spread
from speed.shell import Shell
from speed.works import A2C, DQN, PPO, SAC, TD3, sweep, tweak

AUTO_LIMIT = 1.5
ENGINES = ("eager", "compiled")


@dataclass(frozen=True)
class Case:
    description: str
    work: Work
    steps: int  # about a second of SB3
    longer: int = 10  # how many times as many the compiled engine takes
    nearest: Work | None = None  # for SB3, where it lacks the method
    overrides: tuple[str, ...] = ()

    def rlrun(self, engine: str) -> Rlrun:
        return Rlrun(engine, overrides=self.overrides)

    def eager(self, shell: Shell) -> Figures:
        """Run again if numba compiled, so that the starts differ by the graphs alone."""
        run = partial(timing, self.rlrun("eager"), self.work, self.steps, shell)
        cached, figures = set(shell.numba.rglob("*.nbc")), run()
        return figures if cached == set(shell.numba.rglob("*.nbc")) else run()

    def compiled(self, shell: Shell) -> Figures:
        steps = self.longer * self.steps
        return timing(self.rlrun("compiled"), self.work, steps, shell.uncompiled())

    def choice(self, shell: Shell) -> Figures:
        probe = (sys.executable, "-m", "speed.probes", "choice")
        arguments = self.rlrun("auto").arguments(self.work, self.steps)
        outcome = shell.uncompiled().run(*probe, *arguments, cores=self.work.cores)
        return {"first_compiled": int(outcome.last_line)}

    def contenders(self) -> list[Contender]:
        peer = partial(timing, SB3, self.nearest or self.work, self.steps)
        return [
            Contender("eager", self.eager),
            Contender("SB3", peer, is_peer=True),
            Contender("compiled", self.compiled),
            Contender("auto", self.choice),
        ]


def like_a2c(description: str, a2c: Work, steps: int, algo: str, *overrides: str) -> Case:
    work = replace(a2c, algo=algo, algo_settings={"gamma": 0.99})
    return Case(f"{description}; SB3 runs A2C on such batches", work, steps, 8, a2c, overrides)


SLOW = replace(A2C, num_envs=1, rates=(1e-6,))  # at this rate, episodes keep their length
SMALL = {"hidden": (64, 64)}
IMAGES = {
    "network": "cnn",
    "hidden": (128,),
    "activation": "relu",
    "encoder": "rlrun.models.cnn.Cnn",
    "encoder_kwargs": {"channels": [16, 32, 32]},
}
CASES = {
    "reinforce": like_a2c(
        "episodes of about 20 steps", tweak(SLOW, rollout_steps=20), 4000, "reinforce"
    ),
    "mc_actor_critic": like_a2c(
        "Pendulum",
        replace(tweak(SLOW, rollout_steps=200), env_id="Pendulum-v1"),
        5000,
        "mc_actor_critic",
    ),
    "actor_critic": like_a2c(
        "32 envs", replace(tweak(A2C, rollout_steps=1), num_envs=32), 20_000, "actor_critic"
    ),
    "a3c": like_a2c(
        "2 workers and cores",
        replace(tweak(A2C, rollout_steps=20), cores=SWEEP_CORES),
        30_000,
        "a3c",
        "algo.workers=2",
    ),
    "own-trainer": like_a2c(
        "Expected Sarsa",
        tweak(A2C, rollout_steps=8),
        15_000,
        "expected_sarsa",
        f"hydra.searchpath=['file://{ROOT}/examples/my_conf']",
    ),
    "ddpg": Case("64x64, batch 256", replace(TD3, algo="ddpg", **SMALL), 700, 4),
    "td3": Case(
        "HalfCheetah, 64x64",
        replace(TD3, env_id="HalfCheetah-v5", eval_episodes=1, **SMALL),
        700,
        4,
    ),
    "sac": Case("32x32, 16 envs", replace(SAC, hidden=(32, 32), num_envs=16), 6000, 5),
    "dueling": Case(
        "DQN, Acrobot; SB3 has one stream",
        replace(DQN, network="dueling", env_id="Acrobot-v1", eval_episodes=1),
        5000,
    ),
    "shared": Case(
        "PPO, LunarLander",
        replace(PPO, network="shared", env_id="LunarLander-v3", eval_episodes=1),
        8000,
        5,
    ),
    "tabular": Case(
        "A2C, FrozenLake",
        replace(A2C, network="tabular", hidden=(), env_id="FrozenLake-v1"),
        15_000,
        5,
    ),
    "own-network": Case(
        "PPO, `examples/residual.py`", replace(PPO, encoder="residual.Residual", hidden=()), 7000, 5
    ),
    "own-env": Case(
        "PPO, `cnn`, 8x8 `examples/catch.py`",
        replace(PPO, env_id="catch:Catch-v0", **IMAGES),
        4000,
        2,
    ),
    "image": Case(
        "DQN, `cnn`, 84x84, batch 32",
        replace(tweak(DQN, batch_size=32), env_id="peers.envs:LargeCatch-v0", **IMAGES),
        700,
        1,
    ),
    "shared-image": Case(
        "PPO, one `cnn` trunk, 84x84",
        replace(
            PPO, env_id="peers.envs:LargeCatch-v0", **IMAGES | {"network": "shared", "hidden": ()}
        ),
        1536,
        1,
    ),
    "dict": Case(
        "PPO, Dict observations", replace(PPO, env_id="peers.envs:DictCartPole-v0"), 8000, 4
    ),
    "gymnasium": Case(
        "A2C, 64 of Gymnasium's envs", replace(A2C, backend="gymnasium", num_envs=64), 50_000, 4
    ),
    "async": Case(
        "A2C, 8 subprocess envs, 2 cores",
        replace(A2C, backend="async", cores=SWEEP_CORES),
        10_000,
        3,
    ),
    "envs-1": Case("A2C, 32x32", replace(A2C, num_envs=1, hidden=(32, 32)), 3000, 20),
    "envs-256": Case(
        "PPO, 32 steps, batch 2048",
        replace(tweak(PPO, rollout_steps=32, batch_size=2048), num_envs=256),
        60_000,
        5,
    ),
    "width-256": Case("PPO", replace(PPO, hidden=(256, 256)), 6000, 3),
    "width-1024": Case("PPO", replace(PPO, hidden=(1024, 1024)), 1536, 1),
    "all-cores": Case(
        "SAC, 1024x1024",
        replace(SAC, hidden=(1024, 1024), cores=len(CORES), threads=len(CORES)),
        140,
        1,
    ),
    "jobs-64": Case("A2C as a sweep, 2 cores", sweep(A2C, 64), 5000, 8),
}
ROWS = [Row(f"wide/{name}", c.description, c.contenders(), rounds=1) for name, c in CASES.items()]


def worst_choice(lines: dict[str, tuple[float, float]], first_compiled: int) -> tuple[float, int]:
    """The worst ratio of `auto` to the better engine, and its length, from each engine's start and
    seconds per step."""
    found = []
    for index, steps in enumerate(LENGTHS):
        seconds = {engine: start + steps * each for engine, (start, each) in lines.items()}
        found.append((seconds[ENGINES[index >= first_compiled]] / min(seconds.values()), steps))
    return max(found)


def ranked_cells(name: str, record: Record) -> tuple[float, Cells]:
    """With how far the row is inside its nearest limit. One with a failure comes first."""
    rates = {each: record.values(each, "rate") for each in (*ENGINES, "SB3")}
    speedups = {engine: ratios(rates[engine], rates["SB3"]) for engine in ENGINES}
    margin = min(median(values or [0]) for values in speedups.values())
    compile_cell = switch_cell = auto_cell = "no result"
    if all(rates[each] for each in ENGINES) and (first := record.values("auto", "first_compiled")):
        jobs, index = len(CASES[name].work.jobs), int(first[0])
        starts = {engine: median(record.values(engine, "start_seconds")) for engine in ENGINES}
        lines = {engine: (starts[engine], jobs / median(rates[engine])) for engine in ENGINES}
        ratio, steps = worst_choice(lines, index)
        margin = min(margin, AUTO_LIMIT / ratio)
        compile_cell = number(starts["compiled"] - starts["eager"])
        switch_cell = f"{LENGTHS[index]:,}" if index < len(LENGTHS) else "never"
        auto_cell = f"{judged([ratio], 'x', most=AUTO_LIMIT)} at {steps:,}"
    else:
        margin = 0
    return margin, {
        "Case": f"`{name}`: {CASES[name].description}",
        "SB3, 1000 steps/s": spread([rate / 1000 for rate in rates["SB3"]]),
        **{f"{e.capitalize()} (least 1x)": judged(speedups[e], "x", least=1) for e in ENGINES},
        "Cold compile, s": compile_cell,
        "`auto` compiles from": switch_cell,
        f"`auto` at its worst (most {AUTO_LIMIT}x)": auto_cell,
    }


def tables(records: Records) -> dict[str, list[Cells]]:
    rows = [ranked_cells(n, records[f"wide/{n}"]) for n in CASES if f"wide/{n}" in records]
    return {"wide": [cells for _, cells in sorted(rows, key=lambda row: row[0])]}
