import shlex

import pytest
from cli_support import FILES, plan, resolve, write_files
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from rlrun.config.composer import Composer
from rlrun.config.files import CONF
from rlrun.config.overrides import expand, line_of, parse


@pytest.fixture(scope="module")
def conf(tmp_path_factory):
    extra = {
        "experiment/bare": "defaults: [override /algo: toy, override /preset: null]\n",
        "experiment/plain_sgd": "defaults: [override /algo: toy, override /optimizer: sgd]\n",
        "experiment/by_id": "defaults: [override /algo: toy]\nenv: {id: Pendulum-v1}\n",
        "experiment/child": "defaults: [mine, _self_]\nalgo: {knob: 5}\n",
        "env/heavy": "id: CartPole-v1\nkwargs: {mass: 2}\n",
        "experiment/heavy": "defaults: [override /algo: toy, override /env: heavy]\n",
    }
    return write_files(tmp_path_factory.mktemp("conf"), FILES | extra)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        # Each level beats the one before.
        ("algo=toy preset=null", {"algo.gamma": 0.1}),
        ("algo=toy", {"algo.gamma": 0.3}),
        ("experiment=mine", {"algo.gamma": 0.4, "total_steps": 22, "optimizer.lr": 0.3}),
        ("algo.gamma=0.5 experiment=mine", {"algo.gamma": 0.5}),
        ("+experiment=child", {"algo.gamma": 0.4, "algo.knob": 5}),
        # Exactly one preset applies.
        ("algo=toy env=pendulum", {"total_steps": 33, "algo.gamma": 0.1}),
        ("algo=toy env.id=Pendulum-v1", {"total_steps": 33}),
        ("algo=toy env=cartpole env.id=Pendulum-v1", {"total_steps": 33}),
        ("experiment=by_id", {"total_steps": 33}),
        ("algo=toy env=acrobot", {"total_steps": 11}),
        ("algo=toy env.id=Other-v0", {"total_steps": 11, "env.num_envs": 1}),
        ("algo=toy preset=general", {"total_steps": 11}),
        ("algo=toy preset=none", {"algo.gamma": 0.1}),
        ("experiment=bare", {"algo.gamma": 0.1}),
        ("experiment=bare preset=toy/pendulum", {"total_steps": 33}),
        # A preset chooses groups; a later choice discards what was tuned for them.
        ("algo=toy", {"optimizer.name": "rmsprop", "network.shared": True}),
        ("algo=toy optimizer=sgd", {"optimizer.lr": 0.01, "network.hidden": (3,)}),
        ("algo=toy network=mlp", {"network.hidden": (64, 64), "optimizer.lr": 0.3}),
        ("experiment=plain_sgd", {"optimizer.lr": 0.01, "optimizer.critic_lr": 0.01}),
        ("experiment=mine optimizer=sgd", {"optimizer.schedule": "constant"}),
        ("experiment=mine network=mlp", {"network.activation": "tanh"}),
        ("experiment=mine algo=boxy", {"algo.name": "boxy", "algo.gamma": 0.4}),
        # The env.
        ("algo=boxy", {"env.id": "Pendulum-v1"}),
        ("algo=boxy env=hopper", {"env.id": "Hopper-v5"}),
        ("experiment=by_id env=cartpole", {"env.id": "CartPole-v1", "total_steps": 22}),
        ("experiment=heavy env.id=Other-v0", {"env.kwargs": {}}),
        ("env=heavy env.kwargs.g=1", {"env.kwargs": {"mass": 2, "g": 1}}),
        ("env=heavy ~env.kwargs.mass", {"env.kwargs": {}}),
        ("env.randomize.g=[1,2]", {"env.randomize": {"g": (1.0, 2.0)}}),
        ("network.kwargs.a.b=1", {"network.kwargs": {"a": {"b": 1}}}),
        # The critic's rate follows the actor's unless it is typed.
        ("algo=toy optimizer.lr=0.05", {"optimizer.critic_lr": 0.1}),
        ("algo=toy optimizer.critic_lr=0.7", {"optimizer.critic_lr": 0.7, "optimizer.lr": 0.3}),
        ("optimizer.lr=3e-4 optimizer.critic_lr_scale=3", {"optimizer.critic_lr": 0.0009}),
        ("seed=7 eval.episodes=${seed}", {"eval.episodes": 7}),
    ],
)
def test_values(conf, line, expected):
    values = resolve(line, conf).values
    assert {key: values[key] for key in expected} == expected


@pytest.mark.parametrize("text", ["1e5", "100_000", "1E5", "100000.0"])
def test_whole_numbers_in_any_notation(text):
    (job,) = plan(f"algo=ppo total_steps={text} algo.batch_size=1e2")
    assert repr(job.settings.total_steps) == "100000"
    assert repr(job.resolved.config["algo"]["batch_size"]) == "100"


def test_tensor_settings_are_per_member_and_the_rest_shared():
    (job,) = plan("algo=ppo algo.gamma=1 algo.epochs=3")
    assert repr(job.settings.algo.scalars["gamma"]) == "1.0"
    assert job.settings.algo.fixed["epochs"] == 3
    assert job.settings.algo.scalars.keys().isdisjoint(job.settings.algo.fixed)


def test_each_job_of_a_sweep_gets_its_own_env(tmp_path):
    text = (CONF / "algo/a2c.yaml").read_text().split("name: a2c")[1]
    write_files(tmp_path, {"algo/boxy": f"# Actions: Box\nname: a2c{text}"})
    jobs = plan("algo=ppo,boxy", tmp_path)
    assert [job.settings.env.id for job in jobs] == ["CartPole-v1", "Pendulum-v1"]


@pytest.mark.parametrize(
    ("sweep", "for_hydra"),
    [
        ("algo=ppo env.id=Other-v0", "env=acrobot preset=ppo/general"),
        ("experiment=td0_cartpole", ""),
        ("algo=a2c env=cartpole optimizer.lr=0.1,0.2 seed=1,2", "preset=a2c/cartpole"),
        ("algo=ppo preset=ppo/general network.hidden=[1],[2,3] network.hidden.0=9", ""),
        ("algo=ppo preset=ppo/general +env.kwargs={a:1} +env.kwargs.b=2,3 solved={window:5}", ""),
    ],
)
def test_jobs_equal_hydras_own_composition(sweep, for_hydra):
    composer = Composer()
    for typed in expand([parse(word) for word in shlex.split(sweep)], composer):
        ours = composer.resolver.resolve(typed).config
        with initialize_config_dir(str(CONF), version_base="1.3"):
            lines = [*map(line_of, typed), *for_hydra.split()]
            theirs = OmegaConf.to_container(compose("config", lines))
        optimizer = theirs["optimizer"]
        optimizer["critic_lr"] = pytest.approx(optimizer["lr"] * optimizer["critic_lr_scale"])
        assert ours == theirs


@pytest.mark.parametrize(
    "file", sorted(CONF.glob("preset/*/*.yaml")), ids=lambda f: f"{f.parent.name}/{f.stem}"
)
def test_every_preset_is_found_and_sets_only_known_keys(file):
    algo, name = file.parent.name, file.stem
    env = "env.id=Other-v0" if name == "general" else f"env={name}"
    assert resolve(f"algo={algo} {env}").stack.choices["preset"] == f"{algo}/{name}"


@pytest.mark.parametrize("name", sorted(file.stem for file in CONF.glob("experiment/*.yaml")))
def test_every_experiment_sets_only_known_keys(name):
    assert resolve(f"experiment={name}").unused == {}


@pytest.mark.parametrize(
    ("typed", "left"),
    [
        ("", {"g", "h"}),
        ("env.kwargs.g=3", {"h"}),
        ("env.kwargs={h:3}", {"g"}),
        ("env.randomize={}", set()),
    ],
)
def test_what_is_typed_replaces_an_experiments_ranges(tmp_path, typed, left):
    write_files(tmp_path, {"experiment/ranged": "env: {randomize: {g: [1, 2], h: [1, 2]}}\n"})
    assert resolve(f"experiment=ranged {typed}", tmp_path).values["env.randomize"].keys() == left
