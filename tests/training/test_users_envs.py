"""Users' imperfect envs give right results: returns, evaluation, repeats and resumes."""

import json
import random
import sys

import numpy as np
import pytest
import sloppy_envs
import torch
from interruptions import train_until
from kills import results
from support import Silent, chunk_of, episodes, plan, quick, scalars, trained

import rlrun
from rlrun.envs.state.shared import shared_origin
from rlrun.errors import Refusal
from rlrun.models.cnn import Cnn
from rlrun.policies import scoring
from rlrun.records.checkpoint import BEST, LATEST, Checkpoint
from rlrun.records.summary import Summary
from rlrun.training import loop
from rlrun.training.learner import Learner

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="users' envs are tried in a fork")


def line(env, *more, algo="a2c"):
    return [*quick(algo, "Forever"), f"env.id=sloppy_envs:{env}-v0", "total_steps=48", *more]


def wrappers(*targets):
    return f"env.wrappers=[{','.join(f'{{_target_:{target}}}' for target in targets)}]"


def returns(folder):
    return [row["return"] for row in episodes(folder)]


@pytest.fixture(autouse=True)
def new_process(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    sloppy_envs.forget()
    shared_origin.cache_clear()
    return sloppy_envs.forget


@pytest.mark.parametrize(
    "more",
    [
        [wrappers("gymnasium.wrappers.NormalizeReward")],
        [wrappers("gymnasium.wrappers.ClipReward,max_reward:1"), "env.backend=async"],
        [wrappers("sloppy_envs.Twice")],
        [wrappers("sloppy_envs.Levels")],
        ["env.id=sloppy_envs:normalised-v0"],
    ],
)
def test_returns_are_the_unwrapped_env_s(tmp_path, more):
    (summary,) = trained(tmp_path, plan(*line("Plain", *more)))
    assert {*returns(tmp_path / "0"), summary.eval_return_mean} == {10}


def test_the_trainer_learns_from_the_wrapped_reward(tmp_path):
    job = line("Plain", "algo.gamma=0", "optimizer.lr=0")
    clipped = wrappers("gymnasium.wrappers.ClipReward,max_reward:0.5")
    trained(tmp_path / "clipped", plan(*job, clipped))
    trained(tmp_path / "whole", plan(*job))
    low, high = (scalars(tmp_path / f / "0")["td_delta/mean"][0][1] for f in ("clipped", "whole"))
    assert high - low == pytest.approx(1.5)


@pytest.mark.parametrize(
    "more",
    [
        ["env.id=sloppy_envs:normalised-v0"],
        ["env.id=sloppy_envs:Holder-v0"],
        [wrappers("gymnasium.wrappers.NormalizeObservation"), "env.backend=async"],
        [wrappers("sloppy_envs.Centred")],
        [wrappers("sloppy_envs.SharedFilter")],
        ["env.id=sloppy_envs:filtered-v0"],
    ],
)
def test_a_policy_sees_observations_prepared_as_in_training(tmp_path, monkeypatch, more):
    """Blank statistics would show the first observation of an episode as 0, hot or cold."""
    seen, forward = [], Learner.forward
    spy = lambda self, obs: (seen.append(obs[0, 0, 0].item()), forward(self, obs))[1]  # noqa: E731
    monkeypatch.setattr(Learner, "forward", spy)
    run = rlrun.train(*line("Thermostat", "total_steps=200", *more))
    for best in (False, True):
        sloppy_envs.forget()
        policy = rlrun.load_policy(run, best)
        scoring.play(policy, 2, seed=5)
        seen.append(policy.make_env().reset(seed=0)[0][0])
    assert min(map(abs, seen)) > 0.3


@pytest.mark.parametrize(
    "source", ["numpy", "python", "torch", "space", "own", "fresh", "np_random"]
)
def test_a_seed_reaches_every_generator(tmp_path, source):
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    for name, seed in (("first", 0), ("again", 0), ("other", 1)):
        trained(tmp_path / name, plan(*line("Dice", f"env.kwargs.source={source}", f"seed={seed}")))
    assert results(tmp_path / "first") == results(tmp_path / "again")
    assert not {*returns(tmp_path / "first/0")} & {*returns(tmp_path / "other/0")}
    assert before == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )


def test_async_copies_draw_different_numbers(tmp_path):
    trained(tmp_path, plan(*line("Dice", "env.kwargs.source=numpy", "env.backend=async")))
    assert len({*returns(tmp_path / "0")}) == len(returns(tmp_path / "0")) == 8


@pytest.mark.parametrize("launcher", ["fused", "basic"])
def test_a_job_does_not_depend_on_its_neighbours(new_process, launcher):
    job = line("Counting", "eval.every_steps=16")
    sweep = rlrun.train_sweep(*job, "seed=0,1,2", "workers=1", f"hydra/launcher={launcher}")
    assert sloppy_envs.Counting.episodes == 0
    alone = rlrun.train(*job, "seed=2")
    assert returns(sweep.runs[2].folder) == returns(alone.folder)
    assert sweep.runs[2].summary.eval_return_mean == alone.summary.eval_return_mean


@pytest.mark.parametrize("env", ["Counting", "Calendar"])
def test_evaluating_changes_nothing_that_training_sees(tmp_path, new_process, env):
    trained(tmp_path / "often", plan(*line(env, "eval.every_steps=8")))
    new_process()
    (summary,) = trained(tmp_path / "never", plan(*line(env, "eval.episodes=0")))
    assert returns(tmp_path / "often/0") == returns(tmp_path / "never/0")
    assert (summary.status, summary.eval_return_mean) == ("finished", None)
    assert "return/eval" not in scalars(tmp_path / "never/0")
    assert not (tmp_path / "never/0" / BEST).exists()


def test_what_an_evaluation_changes_for_good_is_said(tmp_path):
    (summary,), notes = train_until(tmp_path, [plan(*line("Reader", "eval.every_steps=16"))])
    assert "Reader.lines could not be put back" in notes[0]
    assert [line.partition(":")[0] for line in summary.inexact] == ["from step 16"]


def test_returns_that_only_wrappers_would_pay_are_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(sloppy_envs.Plain, "pay", lambda self, action: 0.0)
    paying = wrappers("gymnasium.wrappers.ClipReward,min_reward:1")
    _, (note,) = train_until(tmp_path, [plan(*line("Plain", paying))])
    assert note.startswith("Every return is 0")


AT_IMPORT = """\
import gymnasium, sloppy_envs
from concurrent.futures import ThreadPoolExecutor
POOL, DATA, LOG = ThreadPoolExecutor(1), open("data.txt"), open("log.txt", "a")
POOL.submit(int).result()
class Mine(sloppy_envs.Plain):
    def pay(self, action):
        LOG.write(".")
        return float(POOL.submit(DATA.readline).result())
gymnasium.register("Mine-v0", Mine)
"""


def test_threads_and_files_from_a_module_s_import_are_each_job_s_own(rlrun, tmp_path):
    (tmp_path / "mine.py").write_text(AT_IMPORT)
    (tmp_path / "data.txt").write_text("\n".join(map(str, range(9000))))
    job = line("Plain", "env.id=mine:Mine-v0", "env.num_envs=1", "eval.episodes=0", "seed=0,1")
    assert rlrun("-m", *job, "hydra.sweep.dir=sweep").returncode == 0
    assert [returns(tmp_path / f"sweep/seed={seed}")[:2] for seed in (0, 1)] == [[10, 35]] * 2
    assert len((tmp_path / "log.txt").read_text()) >= 2 * 48


ONE_INSTANCE = {
    "Rig": ["env.kwargs.port=rig"],
    "Remote": ["env.kwargs.port=world"],
    "OneWorld": [],
}


@pytest.mark.parametrize("env", ONE_INSTANCE)
def test_a_simulator_with_one_instance_trains_and_evaluates(env):
    job = line(env, *ONE_INSTANCE[env], "eval.every_steps=8", "eval.episodes=3")
    with pytest.raises(Refusal, match=r"Use env\.num_envs=1") as caught:
        plan(*job)
    assert ("env.backend=async" in str(caught.value)) == (env == "OneWorld")
    for run in rlrun.train_sweep(*job, "env.num_envs=1", "seed=0,1", "workers=2").runs:
        assert returns(run.folder) == [10] * 9
        assert [value for _, value in scalars(run.folder)["return/eval"]] == [10] * 6
        assert scoring.play(rlrun.load_policy(run), 12, seed=0).tolist() == [10] * 12


def test_a_second_copy_that_waits_for_ever_counts_as_a_clash(monkeypatch):
    monkeypatch.setattr("rlrun.envs.trial.MIN_PATIENCE_SECONDS", 0.5)
    with pytest.raises(Refusal, match="a second copy hangs"):
        plan(*line("Rig", "env.kwargs.port=rig", "env.kwargs.waits=true"))


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("exit", "The env called sys.exit(None) at step 598"),
        ("shape", "At step 598, the env returned [0.] as the observation, which is not in its"),
    ],
)
def test_a_later_breach_or_exit_fails_the_job(tmp_path, how, message):
    job = line("Breaks", f"env.kwargs.how={how}", "env.kwargs.at_step=300", "total_steps=1000")
    (summary,) = trained(tmp_path, plan(*job))
    assert summary.status == "failed"
    assert summary.error.startswith(message)


@pytest.mark.parametrize("how", ["exit", "shape", "crash"])
def test_training_outlives_a_failing_evaluation(tmp_path, how):
    (flag := tmp_path / "flag").touch()
    job = line("Breaks", f"env.kwargs.how={how}", f"env.kwargs.flag={flag}", "env.num_envs=1")
    (run,) = rlrun.train_sweep(*job).runs
    assert run.summary.status == "failed"
    assert Checkpoint.open(run.folder / LATEST).header["steps"] == 48
    flag.unlink()
    (summary,) = loop.train(chunk_of([plan(*job)], [run.folder]), Silent())
    assert (summary.status, summary.steps, summary.eval_return_mean) == ("finished", 48, 10)


@pytest.mark.parametrize(
    "job",
    [
        line("Counting"),
        line("Market", algo="dqn"),
        line("Market", "env.backend=async"),
        line("Dice", "env.kwargs.source=fresh"),
        line("Legacy"),
        line("Calendar"),
        line("normalised"),
        line("Thermostat", wrappers("sloppy_envs.Centred")),
        [
            *quick("ppo"),
            wrappers(
                "gymnasium.wrappers.NormalizeReward", "gymnasium.wrappers.NormalizeObservation"
            ),
        ],
        line("Plain", "env.id=CartPole-v1", wrappers("sloppy_envs.Tasks"), "env.num_envs=1"),
    ],
    ids=[
        "class",
        "objects",
        "async",
        "fresh",
        "RandomState",
        "dates",
        "factory",
        "own",
        "Gymnasium's",
        "tasks",
    ],
)
def test_state_that_outlasts_episodes_resumes_exactly(tmp_path, new_process, job):
    plans = [plan(*job, "total_steps=64", "eval.every_steps=24")]
    (whole,), _ = train_until(tmp_path / "whole", plans)
    for step in (9, 33, np.inf):
        new_process()
        (summary,), notes = train_until(tmp_path / "parts", plans, step)
        assert (notes, summary.inexact) == ([], [])
    assert whole.status == "finished"
    assert results(tmp_path / "parts") == results(tmp_path / "whole")


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ([*quick("sac"), "env.id=BipedalWalker-v3"], "state outside Python"),
        (line("Remote", "env.kwargs.port=world", "env.num_envs=1"), "state outside Python"),
        (line("Rig", "env.kwargs.port=rig", "env.num_envs=1"), "Rig.lock may not be as before"),
        (line("Cached"), "state outside Python"),
    ],
)
def test_a_resume_that_cannot_be_shown_exact_says_so(tmp_path, job, reason):
    plans = [plan(*job, "total_steps=24")]
    train_until(tmp_path, plans, step=8)
    _, (note,) = train_until(tmp_path, plans)
    assert note.startswith("This resume is not exact") and reason in note
    assert reason in Summary.read(tmp_path / "0").inexact[-1]


EDITED = """\
import gymnasium, sloppy_envs
class Mine(sloppy_envs.Plain):
    {}
gymnasium.register("Mine-v0", Mine)
"""


def files(folder):
    return {f: f.read_bytes() for f in folder.rglob("*") if f.is_file() and f.name != ".lock"}


def test_an_edited_env_is_said_or_refused_and_costs_no_result(rlrun, tmp_path):
    source, sweep = tmp_path / "mine.py", tmp_path / "sweep"
    source.write_text(EDITED.format("pass"))
    job = line("Plain", "env.id=mine:Mine-v0", "hydra.sweep.dir=sweep")
    assert rlrun("-m", *job).returncode == 0
    before = files(sweep)

    wider = "observation_space = gymnasium.spaces.Box(0, 9, (3,)); observe = lambda _: [0, 0, 0]"
    source.write_text(EDITED.format(wider))
    result = rlrun("resume", sweep, "total_steps=96")
    assert (result.returncode, files(sweep)) == (2, before)
    assert "does not fit the run's networks and env" in result.stderr

    source.write_text(EDITED.format("pay = lambda self, action: 3"))
    result = rlrun("resume", sweep, "total_steps=96")
    assert "not exact: the source of mine was edited" in result.stdout
    (summary,) = (json.loads(file.read_text()) for file in sweep.glob("*/summary.json"))
    assert summary["inexact"] == ["from step 48: the source of mine was edited"]


def test_a_finished_job_that_cannot_start_again_keeps_its_result(tmp_path, monkeypatch):
    (first,) = trained(tmp_path, plan(*line("Plain")))
    before, longer = files(tmp_path), plan(*line("Plain", "total_steps=96"))
    monkeypatch.setattr(sloppy_envs.Plain, "observe", lambda self: 1 / 0)
    (summary,), _ = train_until(tmp_path, [longer])
    assert (summary.status, summary.eval_return_mean) == ("finished", first.eval_return_mean)
    assert "ZeroDivisionError" in summary.error
    assert files(tmp_path) == before


@pytest.mark.parametrize(("top", "seen"), [(10, 10), (255, 1)])
def test_small_codes_are_not_taken_for_dark_pixels(top, seen):
    policy = rlrun.load_policy(rlrun.train(*line("Codes", f"env.kwargs.top={top}")))
    assert policy.learner.observe(torch.full((1, 1, 27), top, dtype=torch.uint8)).max() == seen


def test_the_cnn_takes_stacked_colour_frames_as_channels():
    stack = wrappers("gymnasium.wrappers.FrameStackObservation,stack_size:4")
    run = rlrun.train(*quick("ppo", "ImageObs"), "network=cnn", stack, "total_steps=16")
    assert run.summary.status == "finished"
    frames = torch.rand(2, 4, 8, 8, 3)
    cnn = Cnn((4, 8, 8, 3), [5])
    planes = torch.cat([frame.permute(0, 3, 1, 2) for frame in frames.unbind(1)], 1)
    torch.testing.assert_close(cnn(frames), cnn.layers(planes))
