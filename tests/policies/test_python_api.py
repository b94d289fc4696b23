"""`import rlrun`."""

import gc
import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import mkdtemp

import gymnasium as gym
import nbformat
import numpy as np
import pytest
import torch
from jupyter_client import AsyncKernelManager as KernelManager
from nbclient import NotebookClient
from policy_support import overrides, saved
from probe_envs import Faulty
from support import episodes, quick, scalars

import rlrun
from rlrun.config.overrides import parse
from rlrun.config.python_values import as_overrides
from rlrun.records.summary import Summary
from rlrun.records.writer import EPISODES_FILE, EVENTS_FILE
from rlrun.system.processes import CONTEXT


class Interrupts(Faulty):
    def fault(self, *result):
        signal.raise_signal(signal.SIGINT)
        return result


gym.register("Interrupts-v0", Interrupts)  # as a notebook would, with no module to import


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("run"), "ppo", "env.normalize_obs=true")


def process_state():
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    collector = gc.isenabled(), gc.get_freeze_count()
    return handlers, collector, Path.cwd(), torch.get_num_threads(), torch.get_rng_state().tolist()


@pytest.fixture
def unusual_process():
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    gc.unfreeze()
    gc.disable()
    yield process_state()
    gc.enable()
    torch.set_num_threads(threads)


def test_training_leaves_the_process_as_it_was(tmp_path, unusual_process):
    run = saved(tmp_path, "a2c")
    assert process_state() == unusual_process
    assert (run.folder, run.summary) == (tmp_path, Summary.read(tmp_path))


def test_threads_train_the_same_run_as_the_main_one(run, tmp_path):
    def again(name):
        return saved(tmp_path / name, "ppo", "env.normalize_obs=true")

    with ThreadPoolExecutor(2) as pool:
        repeats = list(pool.map(again, "ab"))
    assert [episodes(each.folder) for each in repeats] == [episodes(run.folder)] * 2


def test_ctrl_c_saves_a_checkpoint_and_then_interrupts_the_caller(tmp_path, unusual_process):
    changes = ("env.id=Interrupts-v0", "env.num_envs=1", "total_steps=1e9")
    with pytest.raises(KeyboardInterrupt):
        saved(tmp_path, "a2c", *changes, probe="Bandit")
    summary = Summary.read(tmp_path)
    assert summary.status == "interrupted"
    assert rlrun.load_policy(tmp_path).step == summary.steps >= 5
    assert process_state() == unusual_process


def use_threads():
    torch.set_num_threads(2)
    torch.ones(10**6).tanh()


def test_workers_can_use_threads_after_the_caller_has(tmp_path, unusual_process):
    use_threads()
    saved(tmp_path, "a2c")
    worker = CONTEXT.Process(target=use_threads)
    worker.start()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0


def test_a_failed_run_is_returned(tmp_path):
    summary = rlrun.train(*overrides(tmp_path, "a2c", probe="Raises")).summary
    assert summary.status == "failed"
    assert "the probe broke" in summary.error


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algo=poo", "Did you mean ppo"),
        ("seed=1,2", "several values"),
        ("-m", "train_sweep"),
        ("--help", "not an override"),
        (["seed=1"], "not an override"),
    ],
)
def test_bad_input_is_refused_before_any_folder(tmp_path, monkeypatch, override, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rlrun.Refusal, match=message):
        rlrun.train(override)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 3, -1.5e-7, np.float32(0.5), float("inf"), Path("my data/a,b.csv"), [], {}),
        *("", "no", "true", "None", "1e3", "300.000", "it's [odd]", 'a "b" \\', "\N{SNOWMAN}"),
        *([1, ["a", None]], {"a": {"b": [False]}}, np.arange(2)),
    ],
    ids=repr,
)
def test_a_python_value_arrives_as_it_was_given(value):
    (line,) = as_overrides([{"env": {"kwargs": {"x": value}}}])
    expected = value.tolist() if hasattr(value, "tolist") else value
    expected = str(value) if isinstance(value, Path) else expected
    assert repr(parse(line).value()) == repr(expected)


@pytest.mark.parametrize(
    ("settings", "lines"),
    [
        ({"algo": ["a2c", "ppo"], "seed": range(5)}, ["algo=a2c,ppo", "seed=range(0,5,1)"]),
        ({"optimizer.lr": np.array([1e-4, 0.01])}, ["optimizer.lr=0.0001,0.01"]),
        ({"network": {"hidden": [8, 8]}}, ["network.hidden=[8,8]"]),
        ({"network.hidden": [[8], [8, 8]]}, ["network.hidden=[8],[8,8]"]),
        ({"env.kwargs": {"a": [1, 2], "b": (1, 2)}}, ["env.kwargs.a=1,2", "env.kwargs.b=[1,2]"]),
        ({"env.randomize": {"g": [8, 9]}}, ["env.randomize.g=[8,9]"]),
        (
            {"network._target_": torch.nn.Flatten},
            ["network._target_=torch.nn.modules.flatten.Flatten"],
        ),
    ],
)
def test_in_a_sweep_a_list_holds_several_values_unless_the_key_takes_one(settings, lines):
    assert as_overrides([settings], sweeps=True) == lines


def test_python_values_train_resume_and_evaluate_as_typed_ones_do(run, tmp_path, unusual_process):
    typed = [line for line in overrides(tmp_path, "ppo") if not line.startswith("total_steps")]
    short = rlrun.train(*typed, {"env.normalize_obs": True}, total_steps=48)
    longer = rlrun.resume(short, total_steps=96)
    assert (longer.folder, episodes(tmp_path)) == (tmp_path, episodes(run.folder))
    scored = rlrun.evaluate(longer, seed=0)
    assert (scored.mean, scored.step) == (run.summary.eval_return_mean, 96)
    assert rlrun.evaluate(longer, episodes=3, env={"max_episode_steps": 2}).returns == [2, 2, 2]
    assert process_state() == unusual_process
    with pytest.raises(rlrun.Refusal, match="cannot be changed on resume"):
        rlrun.resume(short, seed=1)
    with pytest.raises(rlrun.Refusal, match="cannot be stored"):
        rlrun.train(env={"kwargs": {"reward": print}})


NOTEBOOK = [
    """
import gymnasium as gym, numpy as np, torch, rlrun
torch.ones(10**6).tanh()

class Door(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        self.side = np.random.randint(2)
        return self.side, {}
    def step(self, action):
        return self.side, float(action == self.side), True, False, {}

class Net(torch.nn.Sequential):
    def __init__(self, obs_shape):
        super().__init__(torch.nn.Linear(2, 4))

gym.register("Door-v0", Door)
small = {"env.id": "Door-v0", "total_steps": 200, "engine": "eager", "preset": None}
""",
    """
run = rlrun.train(small, network={"_target_": Net}, optimizer={"lr": 0.005})
run = rlrun.resume(run, total_steps=400)
assert (run.summary.steps, run.summary.inexact, rlrun.evaluate(run).mean) == (400, [], 1)
""",
    """
sweep = rlrun.train_sweep(small, seed=range(2))
assert [run.summary.steps for run in rlrun.resume(sweep, total_steps=400).runs] == [400, 400]
search = rlrun.tune(small, optimizer={"lr": [0.0, 0.005]}, seeds=2, confirm=1)
assert search.best == {"optimizer.lr": 0.005} and search.experiment.is_file()
assert rlrun.resume(search).best == search.best and callable(rlrun.tune)
""",
]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only a fork inherits a notebook's classes")
def test_everything_works_in_a_jupyter_kernel(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, NOTEBOOK)))
    manager = KernelManager(transport="ipc", ip=str(Path(mkdtemp(), "kernel")))
    client = NotebookClient(notebook, manager, resources={"metadata": {"path": tmp_path}})
    client.execute(cleanup_kc=True)
    shown = json.dumps([cell.outputs for cell in notebook.cells])
    assert "evaluation return" in shown and "Traceback" not in shown


def test_a_sweep_with_a_users_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/brief.yaml").write_text("max_episodes: 2\n")
    sweep = rlrun.train_sweep(*quick("a2c"), "experiment=brief", "seed=3,4", config_dir="conf")
    assert [(run.summary.seed, run.summary.status) for run in sweep.runs] == [
        (3, "finished"),
        (4, "finished"),
    ]
    assert all(run.summary.steps < 96 for run in sweep.runs)
    assert {run.folder.parent for run in sweep.runs} == {sweep.folder}
    assert sweep.folder.parent == tmp_path / "outputs"
    for reader in (rlrun.load_policy, rlrun.read_curves):
        with pytest.raises(rlrun.Refusal, match="sweep"):
            reader(sweep.folder)


def test_a_policy_acts_without_changing(run):
    policy = rlrun.load_policy(str(run.folder))
    before = {name: array.copy() for name, array in policy.learner.state(0).items()}
    env = policy.make_env()
    obs, _ = env.reset(seed=0)
    for _ in range(5):
        assert policy(obs) == policy(obs.tolist())
        obs, *_ = env.step(policy(obs))  # CartPole checks its action
    np.testing.assert_equal(policy.learner.state(0), before)
    for wrong in (env.reset(), np.stack([obs, obs]), obs[:3], None):
        with pytest.raises(ValueError, match="takes one observation"):
            policy(wrong)


def test_a_policy_checks_each_part_of_an_observation(tmp_path):
    policy = rlrun.load_policy(saved(tmp_path, "a2c", probe="DictObs"))
    assert policy({"where": [5.0], "side": 1}) in (0, 1)
    for wrong in ({"where": [1.0]}, {"where": [1.0], "side": -1}, {"where": [1.0], "side": [0, 1]}):
        with pytest.raises(ValueError, match="takes one observation"):
            policy(wrong)


def points(curves):
    return {tag: list(zip(*curve, strict=True)) for tag, curve in curves.items()}


def test_curves_are_what_tensorboard_and_the_csv_hold(run):
    curves = rlrun.read_curves(run)
    assert points(curves) == scalars(run.folder)
    assert curves.episodes.tolist() == [tuple(row.values()) for row in episodes(run.folder)]
    assert len(curves.episodes) == run.summary.episodes > 0


@pytest.mark.parametrize("tail", [b"", bytes(64)], ids=["killed", "power cut"])
def test_files_that_end_anywhere_give_their_whole_records(run, tmp_path, tail):
    whole = rlrun.read_curves(run)
    folder = shutil.copytree(run.folder, tmp_path / "run")
    events, rows = ((folder / name).read_bytes() for name in (EVENTS_FILE, EPISODES_FILE))
    for lost in [*range(1, 150), len(events)]:
        (folder / EVENTS_FILE).write_bytes(events[:-lost] + tail)
        (folder / EPISODES_FILE).write_bytes(rows[:-lost] + tail)
        curves = rlrun.read_curves(folder)
        kept = points(curves)
        assert all(kept[tag] == points(whole)[tag][: len(kept[tag])] for tag in kept)
        assert "return/eval" not in kept  # the last record
        assert ("loss/actor" in kept) == (lost < len(events))
        lines = max(0, rows[:-lost].count(b"\n") - 1)
        assert curves.episodes.tolist() == whole.episodes[:lines].tolist()


def test_importing_is_lazy_and_reading_curves_needs_no_torch(run):
    program = (
        "import sys, rlrun\n"
        "assert not {'numpy', 'rlrun.api'} & set(sys.modules)\n"
        "assert 'return/train' in rlrun.read_curves(sys.argv[1])\n"
        "assert not {'torch', 'gymnasium', 'hydra'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-c", program, run.folder], check=True)


def test_a_run_that_diverged_unsaved_is_not_sent_to_resume(tmp_path):
    run = rlrun.train(*overrides(tmp_path, "a2c", "optimizer=sgd", "optimizer.lr=1e30"))
    with pytest.raises(rlrun.Refusal, match="diverged before it saved its latest policy"):
        rlrun.load_policy(run)
