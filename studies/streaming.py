"""From lesson A's one-step actor-critic to stream_ac on Pendulum, an ingredient at a time.

python -m studies.streaming prints the table of docs/streaming.md.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import rlrun
from studies.lessons.intervals import mean
from studies.lessons.page import table

START = "experiment=td0_cartpole env=pendulum log.every_steps=1000 log.figures=false"
# Each keeps all those before it. With the last, the settings are those of stream_ac's preset.
INGREDIENTS = {
    "lesson A's method": "",
    "low rates that fall to 0": "optimizer.lr=2e-4 optimizer.critic_lr_scale=2"
    " optimizer.schedule=linear",
    "normalised observations and rewards": "env.normalize_obs=true env.normalize_reward=true",
    "eligibility traces": "algo=stream_ac algo.value_weight=0.5 algo.entropy_weight=0"
    " algo.variance=learned algo.initial_std=0.5",
    "bounded steps": "optimizer=adamax optimizer.beta1=0 optimizer.beta2=0.99995",
    "two layers of 128": "network.hidden=[128,128] network.activation=leaky_relu",
    "layer normalisation": "network.norm=layer network.affine=false",
    "sparse first weights": "network.init=sparse",
    "exploration that depends on the state": "algo.variance=state_std algo.initial_std=0.7"
    " algo.entropy_weight=0.01",
}


def stages() -> Iterator[tuple[str, list[str]]]:
    """Each ingredient's name, and all the overrides so far."""
    by_key: dict[str, str] = {}
    for name, added in INGREDIENTS.items():
        by_key |= {word.partition("=")[0]: word for word in f"{START} {added}".split()}
        yield name, list(by_key.values())


def cells(scores: list[float | None]) -> list[str]:
    """A run that diverged has no score, and then there is no mean."""
    by_seed = ", ".join("diverged" if score is None else f"{score:.0f}" for score in scores)
    return ["" if None in scores else mean(scores), by_seed]


def study(folder: Path, steps: int, seeds: int, *more: str) -> None:
    size = (f"total_steps={steps}", f"seed=range({seeds})", "eval.every_steps=null", *more)
    rows = []
    for number, (name, overrides) in enumerate(stages()):
        sweep = rlrun.train_sweep(*overrides, *size, f"hydra.sweep.dir={folder / str(number)}")
        rows.append([name, *cells([run.summary.eval_return_mean for run in sweep.runs])])
    table(["Added", "Final evaluation", "By seed"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000, help="of each run")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--runs", type=Path, metavar="DIR", help="keep the runs in this new folder")
    typed = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rlrun-streaming-") as scratch:
        more = ("eval.episodes=100", "engine=compiled", "workers=1")
        study(typed.runs or Path(scratch), typed.steps, typed.seeds, *more)


if __name__ == "__main__":
    main()
