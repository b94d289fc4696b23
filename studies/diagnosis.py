"""How often diagnosis flags runs broken on purpose, and healthy presets: docs/diagnosis.md."""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import median

import yaml
from scipy.stats import binomtest

from benchmarks.tables import markdown_table
from rlrun.analysis.diagnosis.rules import diagnose
from rlrun.records.summary import SUMMARY_FILE, Diagnosis, Summary

CALIBRATION_SEED, HELD_OUT_SEED = 1000, 2000
# The returns of random play and of a good policy. A run did badly if it diverged, or if its final
# evaluation is nearer to the first.
SCALES = {
    "CartPole-v1": (22, 475),
    "Pendulum-v1": (-1230, -170),
    "Acrobot-v1": (-500, -85),
    "LunarLander-v3": (-180, 200),
}
HEALTHY = "healthy"


@dataclass(frozen=True)
class Case:
    """One sweep. With `lr`, the preset's rate, it also trains at 100 times that and a hundredth."""

    name: str
    overrides: str
    seeds: int
    lr: float | None = None
    arm: str = HEALTHY
    engine: str = "compiled"

    def rates(self) -> dict[float, str]:
        factors = {1: HEALTHY, 100: "rate x100", 0.01: "rate /100"} if self.lr else {}
        return {float(f"{self.lr * factor:g}"): arm for factor, arm in factors.items()}


def preset(algo: str, env: str, seeds: int, lr: float | None, engine: str = "compiled") -> Case:
    return Case(f"{algo}-{env}", f"algo={algo} env={env}", seeds, lr, engine=engine)


def slow_critic(algo: str, env: str) -> Case:
    overrides = f"algo={algo} env={env} optimizer.critic_lr_scale=0.03"
    return Case(f"{algo}-{env}-critic", overrides, 15, arm="critic's rate /100")


CASES = [
    preset("a2c", "cartpole", 10, 5e-4),
    preset("ppo", "pendulum", 10, 1e-3),
    preset("ppo", "acrobot", 5, 1.5e-3),
    preset("reinforce", "cartpole", 5, 5e-3),
    preset("dqn", "cartpole", 5, 4e-3),
    preset("ddpg", "pendulum", 5, 1e-3),
    preset("sac", "pendulum", 5, 1e-3),
    slow_critic("a2c", "cartpole"),
    slow_critic("ppo", "pendulum"),
    Case("collapse", "experiment=collapse", 16, arm="collapse"),
    Case("gaussian_pendulum", "experiment=gaussian_pendulum", 8, arm="gaussian_pendulum"),
    preset("ppo", "cartpole", 10, 1e-3, "eager"),
    preset("a2c", "pendulum", 5, 1e-3, "eager"),
    preset("td3", "pendulum", 5, 2e-3, "eager"),
    preset("mc_actor_critic", "cartpole", 8, None, "eager"),
    preset("actor_critic", "cartpole", 8, None, "eager"),
    preset("ppo", "lunar_lander", 2, None, "eager"),
]


@dataclass(frozen=True)
class Run:
    case: Case
    arm: str
    lr: float
    score: float | None
    did_badly: bool
    diagnoses: list[Diagnosis]


def sweep(case: Case, folder: Path, seeds: range, more: Sequence[str] = ()) -> Iterator[Run]:
    """Trains unless the folder is there already. Diagnoses are always made anew."""
    if not folder.exists():
        rates = [f"optimizer.lr={','.join(map(str, case.rates()))}"] if case.lr else []
        overrides = [
            *case.overrides.split(),
            *(more or rates),
            f"engine={case.engine}",
            "workers=1",
        ]
        overrides += [f"seed=range({seeds.start},{seeds.stop})", f"hydra.sweep.dir={folder.name}"]
        command = [sys.executable, "-m", "rlrun", "-m", *overrides]
        done = subprocess.run(command, cwd=folder.parent, capture_output=True, encoding="utf-8")
        if done.returncode not in (0, 1):  # 1: some jobs diverged
            sys.exit(f"{case.name}: {done.stderr}")
    for run in sorted(file.parent for file in folder.glob(f"*/{SUMMARY_FILE}")):
        summary = Summary.read(run)
        if not summary.is_over:
            sys.exit(f"{run} is {summary.status}. Resume its sweep, or delete it.")
        config = yaml.safe_load((run / ".hydra" / "config.yaml").read_text(encoding="utf-8"))
        lr, score = config["optimizer"]["lr"], summary.eval_return_mean
        badly = score is None or score < sum(SCALES[config["env"]["id"]]) / 2
        arm = case.rates().get(lr, case.arm)
        yield Run(case, arm, lr, score, badly, diagnose(run, summary, config))


def flagged(runs: Sequence[Run], interval: bool = False) -> str:
    count = sum(bool(run.diagnoses) for run in runs)
    if not (runs and interval):
        return f"{count}/{len(runs)}"
    low, high = binomtest(count, len(runs)).proportion_ci()
    return f"{count}/{len(runs)}, {count / len(runs):.1%} ({low:.0%} to {high:.0%})"


def rates_table(runs: Sequence[Run]) -> str:
    broken = [run for run in runs if run.arm != HEALTHY]
    groups = {
        "broken on purpose": broken,
        "of these, did badly": [run for run in broken if run.did_badly],
        "of these, did well": [run for run in broken if not run.did_badly],
        "healthy presets": [run for run in runs if run.arm == HEALTHY],
    }
    return markdown_table([{"Runs": k, "Flagged": flagged(v, True)} for k, v in groups.items()])


def arms_table(runs: Sequence[Run], by_case: bool) -> str:
    def name(run: Run) -> str:
        return f"{run.case.name}, {run.arm}" if by_case else run.arm

    rows = []
    for key in dict.fromkeys(map(name, runs)):
        group = [run for run in runs if name(run) == key]
        names = Counter(found.name for run in group for found in run.diagnoses)
        rows.append(
            {
                "Runs": key,
                "Flagged": flagged(group),
                "Of those that did badly": flagged([run for run in group if run.did_badly]),
                "Diagnoses": ", ".join(f"{name} {count}" for name, count in names.most_common()),
            }
        )
    return markdown_table(rows)


def advice_table(runs: Sequence[Run], root: Path, first_seed: int) -> str:
    """For each broken arm, the same seeds again with the override that came first most often."""
    rows = []
    for case, arm in dict.fromkeys((run.case, run.arm) for run in runs if run.arm != HEALTHY):
        group = [run for run in runs if (run.case, run.arm) == (case, arm)]
        overrides = Counter(run.diagnoses[0].override for run in group if run.diagnoses)
        for override, _ in overrides.most_common(1):
            words = override.split()
            if case.lr and "optimizer.lr=" not in override:
                words.append(f"optimizer.lr={group[0].lr}")
            folder = root / f"{case.name},{','.join(words)}".replace("=", "_").replace(",", "-")
            # With a third of the jobs, chunks are narrower, and too few to repay a new compile.
            again = replace(case, engine="eager") if case.lr else case
            after = list(sweep(again, folder, range(first_seed, first_seed + case.seeds), words))
            cells = {"Runs": f"{case.name}, {arm}", "Override": f"`{override}`"}
            rows.append(cells | {"Before": outcome(group), "After": outcome(after)})
    return markdown_table(rows)


def outcome(runs: Sequence[Run]) -> str:
    score = median(-float("inf") if run.score is None else run.score for run in runs)
    return f"{score:,.0f} ({sum(run.did_badly for run in runs)}/{len(runs)} bad)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="names, or patterns such as 'ppo*'")
    parser.add_argument("--runs", type=Path, help="keep the runs here, and reuse those found")
    parser.add_argument("--calibration", action="store_true", help="the seeds for setting rules")
    parser.add_argument("--advice", action="store_true", help="also train with each override")
    arguments = parser.parse_args()
    cases = [c for c in CASES if any(fnmatchcase(c.name, pattern) for pattern in arguments.cases)]
    if not cases:
        parser.error(f"the cases are {', '.join(case.name for case in CASES)}")
    first = CALIBRATION_SEED if arguments.calibration else HELD_OUT_SEED
    with tempfile.TemporaryDirectory(prefix="rlrun-diagnosis-") as scratch:
        root = (arguments.runs or Path(scratch)) / f"seeds-from-{first}"
        root.mkdir(parents=True, exist_ok=True)
        runs = [
            run
            for case in cases
            for run in sweep(case, root / case.name, range(first, first + case.seeds))
        ]
        print(arms_table(runs, True), arms_table(runs, False), rates_table(runs), sep="\n")
        if arguments.advice:
            print(advice_table(runs, root, first))


if __name__ == "__main__":
    main()
