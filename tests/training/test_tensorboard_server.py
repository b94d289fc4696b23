"""What a real TensorBoard shows, with each of its two loaders."""

import json
import re
import shutil
import subprocess
import sys
import time
from itertools import pairwise
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from interruptions import train_until
from support import plan, quick, scalars

from rlrun.launch.results import rank_sweep
from rlrun.records.checkpoint import LATEST
from rlrun.records.summary import Summary
from rlrun.records.sweep import Listed, SweepIndex

ALGOS = ("a2c", "dqn", "sac", "stream_ac", "crossq")


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def plans_of(algo, *changes):
    return [plan(*quick(algo), "log.every_steps=8", "eval.every_steps=24", *changes)]


def kill_past_checkpoint(parent, plans):
    train_until(parent, plans, step=30)
    early = (parent / "0" / LATEST).read_bytes()
    train_until(parent, plans, step=70)
    (parent / "0" / LATEST).write_bytes(early)


def average(root):
    jobs = [Listed(f"{algo}/0", "Env-v0", {}, "rlrun") for algo in ALGOS]
    rank_sweep(SweepIndex([], True, jobs), [Summary.read(root / j.folder) for j in jobs], root)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Runs of mixed algorithms, each killed some way past its checkpoint. All but the first were
    resumed. They are also averaged as if they were a sweep's seeds."""
    root = tmp_path_factory.mktemp("sweep")
    for algo in ALGOS:
        kill_past_checkpoint(root / algo, plans_of(algo))
    for algo in ALGOS[1:]:
        train_until(root / algo, plans_of(algo))
    average(root)
    return root


@pytest.fixture
def logdir(sweep, tmp_path):
    return shutil.copytree(sweep, tmp_path / "logdir")


@pytest.fixture(params=["true", "false"], ids=["rust", "python"])
def ask(logdir, request):
    command = [sys.executable, "-m", "tensorboard.main", f"--load_fast={request.param}"]
    options = ["--logdir", logdir, "--host=127.0.0.1", "--port=0", "--reload_interval=1"]
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            address = next(filter(None, found))[0]

            def get(route, **query):
                url = f"{address}/data/plugin/{route}?{urlencode(query)}"
                with build_opener(ProxyHandler({})).open(Request(url), timeout=60) as response:
                    return json.load(response)

            yield get
        finally:
            server.terminate()


def shows_what_is_written(logdir, ask):
    runs = {run: scalars(logdir / run) for run in [*(f"{algo}/0" for algo in ALGOS), "_mean"]}
    listed = {run: tags.keys() for run, tags in ask("scalars/tags").items()}
    if listed != {run: curves.keys() for run, curves in runs.items()}:
        return False
    try:
        return all(
            [step for _, step, _ in ask("scalars/scalars", run=run, tag=tag)]
            == [step for step, _ in runs[run][tag]]
            for run in runs
            for tag in runs[run].keys() & {"perf/steps_per_second", "across_seeds/return"}
        )
    except HTTPError:  # it is in the middle of a purge
        return False


def test_curves_have_one_value_per_step_and_hparams_a_row_per_run(logdir, ask):
    until(lambda: shows_what_is_written(logdir, ask))
    # The first run resumes while TensorBoard is open, with other records than those that it drops.
    train_until(logdir / ALGOS[0], plans_of(ALGOS[0], "log.every_steps=20"))
    average(logdir)
    until(lambda: shows_what_is_written(logdir, ask))
    for algo in ALGOS:
        for tag, written in scalars(logdir / algo / "0").items():
            shown = ask("scalars/scalars", run=f"{algo}/0", tag=tag)
            assert [step for _, step, _ in shown] == [step for step, _ in written]
            assert all(first[1] < second[1] for first, second in pairwise(shown))
        assert ask("histograms/histograms", run=f"{algo}/0", tag="td_delta/histogram")

    categories = ask("custom_scalars/layout")["category"]
    titles = {category["title"] for category in categories}
    assert titles == {"Across seeds", "Returns", "TD deltas", "Gradient norms"}
    for category in categories:
        for tag in (t for c in category["chart"] for t in c.get("multiline", {}).get("tag", ())):
            assert len(ask("custom_scalars/scalars", run="a2c/0", tag=tag)["tag_to_events"]) == 1
    (config,) = ask("text/text", run="dqn/0", tag="config")
    assert config["text"].startswith("<pre><code>") and "env.num_envs: 2\n" in config["text"]

    experiment = ask("hparams/experiment", request="{}")
    columns = {info["name"] for info in experiment["hparamInfos"]}
    assert {"seed", "optimizer.lr", "algo.gae_lambda", "algo.double", "algo.tau"} <= columns
    request = json.dumps({"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 100})
    rows = ask("hparams/session_groups", request=request)["sessionGroups"]
    assert sorted(row["hparams"]["algo.name"] for row in rows) == sorted(ALGOS)
    for row in rows:
        metrics = {metric["name"]["tag"]: metric["value"] for metric in row["metricValues"]}
        final = scalars(logdir / row["hparams"]["algo.name"] / "0")["return/eval"][-1][1]
        assert metrics["return/eval"] == pytest.approx(final)
