import pytest
from cli_support import plan, refusal, resolve, write_files


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("optimizer.lr=-1", ["optimizer.lr=-1", "at least 0"]),
        ("optimizer.lr=nan", ["optimizer.lr=nan", "finite"]),
        ("optimizer.critic_lr=inf", ["optimizer.critic_lr=inf", "finite"]),
        ("optimizer.lr=fast", ["optimizer.lr=fast", "number"]),
        ("optimizer.lr=true", ["optimizer.lr=true", "number"]),
        ("optimizer.lr=null", ["optimizer.lr=null", "number"]),
        ("optimizer.max_grad_norm=0", ["above 0, or null"]),
        ("optimizer=adam optimizer.beta1=1", ["below 1"]),
        ("env.num_envs=0", ["env.num_envs=0", "whole number, at least 1"]),
        ("total_steps=1.5", ["total_steps=1.5", "whole number"]),
        ("seed=" + "9" * 400, ["at most 4,294,967,295"]),
        ("network.hidden=64", ["network.hidden=64", "[list]"]),
        ("network.hidden=[64,0]", ["at least 1"]),
        ("network.hidden.7=1", ["network.hidden", "no 7"]),
        ("network.activation=gelu", ["tanh, relu"]),
        ("env.normalize_obs=1", ["true or false"]),
        ("env.randomize.g=[1]", ["[list] of 2"]),
        ("optimizer.lr=0,001", ["decimal comma", "0.001"]),
        ("algo.gamma=0,99", ["decimal comma", "0.99"]),
        ("total_steps=100,000", ["100_000"]),
        ("seed=range(3)", ["add -m"]),
        ("optimizer.rl=1", ["optimizer.rl", "Did you mean optimizer.lr?"]),
        ("+totl_steps=1", ["Did you mean total_steps?"]),
        ("++algo.gama=1", ["Did you mean algo.gamma?"]),
        ("lr=1", ["Did you mean optimizer.lr?"]),
        ("optimiser=sgd", ["Did you mean optimizer?"]),
        ("algo=pop", ["Did you mean ppo?"]),
        ("env=CartPole-v1", ["Did you mean cartpole?", "env.id="]),
        ("experiment=td0", ["td0_cartpole", "--config-dir"]),
        ("algo=a2c algo.clip_range=0.1", ["a2c does not use algo.clip_range", "algo=ppo"]),
        ("algo=a2c +algo.clip_range=0.1", ["a2c does not use algo.clip_range"]),
        ("algo=a2c ++algo={clip_range:0.1}", ["a2c does not use algo.clip_range"]),
        ("optimizer=adam optimizer.momentum=0.9", ["optimizer=sgd"]),
        ("algo.name=ppo", ["algo=ppo"]),
        ("eval=3", ["section"]),
        ("~seed", ["Set a value"]),
        ("seed=${nothing}", ["seed", "nothing"]),
        ("seed=[1", ["Cannot read seed=[1"]),
    ],
)
def test_bad_overrides(line, parts):
    message = refusal(resolve, line)
    assert all(part in message for part in parts), message


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("algo.gamma=0.9,1.5", ["algo.gamma=1.5", "at least 0 and at most 1"]),
        ("optimizer.lr=0,001", ["decimal comma", "0.001"]),
        ("optimizer.lr=0,001,0,01", ["decimal comma"]),
        ("algo.gamma=0,99", ["decimal comma", "0.99"]),
        ("env.id=CartPole-v1,CartPol-v1", ["CartPol-v1"]),
        ("algo=a2c,actor_critic algo.clip_range=0.1", ["does not use algo.clip_range"]),
        ("network=shared optimizer.critic_lr=0.1", ["optimizer.critic_lr has no effect"]),
        ("seed=range(1000000000000)", ["10,000"]),
        ("seed=range(101) eval.episodes=range(1,101)", ["10,000"]),
        ("optimizer.lr=range(0,1,1e-12)", ["10,000"]),
        ("seed=range(0)", ["no jobs"]),
        ("optimizer.lr=interval(0,1)", ["separate values"]),
    ],
)
def test_bad_sweeps(line, parts):
    message = refusal(plan, line)
    assert all(part in message for part in parts), message


def test_a_job_drops_a_key_that_only_its_neighbours_use():
    jobs = plan("algo=a2c,ppo algo.clip_range=0.1,0.3")
    found = [(j.settings.algo.name, j.settings.algo.scalars.get("clip_range")) for j in jobs]
    assert found == [("a2c", None), ("ppo", 0.1), ("ppo", 0.3)]


def test_a_job_drops_a_key_that_has_no_effect_on_it():
    jobs = plan("network=shared,mlp preset=null optimizer.critic_lr=0.1,0.3")
    found = [(j.settings.network.shared, j.settings.optimizer.critic_lr) for j in jobs]
    assert found == [(True, 0.001), (False, 0.1), (False, 0.3)]


EXPERIMENT = """\
# @package _global_
# Un essai à gamma réduit.
defaults:
  - override /algo: ppo
total_steps: 1e6
max_episodes: 100_000
optimizer:
  lr: 1E-3
"""


@pytest.mark.parametrize(
    "content",
    [
        EXPERIMENT.encode(),
        EXPERIMENT.encode("utf-8-sig"),
        EXPERIMENT.replace("\n", "\r\n").encode("utf-8-sig"),
        EXPERIMENT.partition("\n")[2].encode(),
        (EXPERIMENT + "eval:\n  # episodes: 3\n").encode(),
    ],
    ids=["plain", "bom", "crlf", "no-package-line", "empty-section"],
)
def test_yaml_as_editors_save_it(tmp_path, content):
    folder = tmp_path / "mes expériences"
    (folder / "experiment").mkdir(parents=True)
    (folder / "experiment/été.yaml").write_bytes(content)
    (job,) = plan("experiment=été", folder)
    settings = job.settings
    assert (settings.algo.name, settings.optimizer.lr) == ("ppo", 0.001)
    assert repr((settings.total_steps, settings.max_episodes)) == "(1000000, 100000)"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (EXPERIMENT.replace("  lr", "\tlr").encode(), "line 8: YAML does not allow a tab"),
        (EXPERIMENT.encode("utf-16"), "UTF-16"),
        ("seed: 1\n".encode("utf-16-le"), "UTF-16"),
        (EXPERIMENT.encode("cp1252"), "UTF-8"),
        (b"optimizer:\n  lr: 0,001\n", "decimal comma"),
        (b"optimizer: {lr: 0,001}\n", "decimal comma"),
        (b"algo:\n  gamma: 1.5\n", "algo.gamma=1.5"),
        (b"algo:\n  gama: 0.5\n", "Did you mean algo.gamma?"),
        (b"algo:\n  clip_range: 0.5\n", "does not use algo.clip_range"),
        (b"algo: ppo\n", "override /algo: ppo"),
        (b"algo: {name: ppo}\n", "override /algo: ppo"),
        (b"seed: 1\nseed: 2\n", "line 2: found duplicate key seed"),
        ("seed: 1\nengine:\xa0eager\neval: {}\n".encode(), "line 2: YAML does not allow a non-b"),
        (b"", "is empty"),
        (b"- seed: 1\n", "not a list"),
    ],
)
def test_bad_yaml_is_refused_with_its_file_and_the_cause(tmp_path, content, cause):
    file = tmp_path / "experiment/bad.yaml"
    file.parent.mkdir()
    file.write_bytes(content)
    message = refusal(plan, "experiment=bad", tmp_path)
    assert str(file) in message
    assert cause in message


def test_a_mistyped_option_in_a_defaults_list(tmp_path):
    write_files(tmp_path, {"experiment/bad": "defaults: [override /algo: pop]\n"})
    assert "Did you mean ppo?" in refusal(resolve, "experiment=bad", tmp_path)


def test_a_file_that_a_built_in_one_would_shadow(tmp_path):
    write_files(tmp_path, {"env/pendulum": "id: Mine-v0\n"})
    message = refusal(resolve, "env=pendulum", tmp_path)
    assert f"{tmp_path / 'env/pendulum.yaml'} would be shadowed" in message


def test_an_algo_file_must_match_its_trainer(tmp_path):
    write_files(tmp_path, {"algo/short": "name: a2c\ngamma: 0.9\n"})
    assert "needs algo." in refusal(plan, "algo=short", tmp_path)
