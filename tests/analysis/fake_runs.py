"""Run folders with chosen results, written by rlrun's own writers but without training."""

from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import yaml

from rlrun.config.flat import nested
from rlrun.config.saved import read_values
from rlrun.records.summary import Summary
from rlrun.records.writer import RunWriter

OLD_SWEEP = Path(__file__).parents[1] / "releases/0.2.0/runs/sweep"
VALUES = read_values(OLD_SWEEP / "algo=ppo") | {"env.max_episode_steps": None}


def fake_run(folder, result, seed=0, typed=None, steps=100, evaluated=True, **summary):
    """`result` is a finished run's return, another status, or None for a run that never started.
    An episode ends every ten steps, and their returns rise evenly to the result."""
    typed = typed or {}
    config = nested(VALUES | typed | {"seed": seed})
    (folder / ".hydra").mkdir(parents=True)
    for name, content in {
        "config": config,
        "overrides": [f"{k}={typed[k]}" for k in typed],
    }.items():
        text = yaml.dump(content, Dumper=yaml.CSafeDumper)
        (folder / f".hydra/{name}.yaml").write_text(text, encoding="utf-8")
    if result is None:
        return Summary("running", seed)
    status, final = (result, None) if isinstance(result, str) else ("finished", result)
    with closing(RunWriter(SimpleNamespace(folder=folder, config=config), None)) as writer:
        for step in range(10, steps + 1, 10):
            writer.episode(step, step // 10, (final or 1) * step / steps, 10)
            tags = ("td_delta/mean", "td_delta/abs", "grad_norm/actor", "grad_norm/critic")
            writer.point(step, dict.fromkeys(tags, (1 + seed) / step))
        if evaluated:
            writer.point(steps, {"return/eval": final or 0})
    summary["eval_return_mean" if evaluated else "train_return_mean"] = final
    written = Summary(status, seed, steps, steps // 10, **summary)
    written.write(folder)
    return written
