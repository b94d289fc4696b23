"""Configs that were written before a key existed."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from support import plan

from rlrun.algos.ppo import PPO
from rlrun.algos.trainer import Trainer
from rlrun.config import migration, schema
from rlrun.config.composer import Composer
from rlrun.config.files import CONF
from rlrun.config.flat import flattened
from rlrun.config.migration import Added
from rlrun.config.overrides import parse
from rlrun.config.saved import open_run, read_values
from rlrun.errors import Refusal

HERE = Path(__file__).parent
RELEASED = yaml.safe_load((HERE / "released_keys.yaml").read_text())
DEFINING = [CONF / "config.yaml", *CONF.glob("algo/*.yaml"), *CONF.glob("optimizer/*.yaml")]


def keys_of(name, content):
    group = name.rpartition("/")[0]
    return dict(flattened({group: content} if group else content, "")).keys() - {"defaults"}


def test_every_key_that_conf_has_gained_has_an_entry():
    """If this fails, give the key an entry in ADDED_KEYS, with the value that old runs implied."""
    gained = {}
    for file in DEFINING:
        name = file.relative_to(CONF).with_suffix("").as_posix()
        released = keys_of(name, dict.fromkeys(RELEASED[name].split()))
        for key in keys_of(name, yaml.safe_load(file.read_text())) - released:
            gained.setdefault(key, set()).update([file.stem] if name != "config" else [])
    assert gained == {key: set(added.only) for key, added in migration.ADDED_KEYS.items()}
    for added in migration.ADDED_KEYS.values():
        assert json.loads(json.dumps(added.value)) == added.value


@pytest.fixture
def old_run(tmp_path, monkeypatch):
    """As if `algo.epochs`, whose default is 10, had been added to ppo since."""
    monkeypatch.setitem(migration.ADDED_KEYS, "algo.epochs", Added(1, only=("ppo",)))
    return shutil.copytree(HERE.parent / "releases/0.2.0/runs/sweep/algo=ppo", tmp_path / "run")


def drop_epochs(file):
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(line for line in lines if "epochs:" not in line))


def added_values(values):
    return [values.get(key) for key in ("algo.epochs", "network.norm", "network.critic_hidden")]


def test_a_stored_config_gains_the_earlier_behaviour(old_run):
    drop_epochs(old_run / ".hydra/config.yaml")
    assert added_values(read_values(old_run)) == [1, "none", None]
    assert open_run(old_run).settings.algo.fixed["epochs"] == 1
    assert "algo.epochs" not in read_values(HERE.parent / "releases/0.2.0/runs/sweep/algo=a2c")


@pytest.mark.parametrize("is_users_own", [False, True])
def test_a_whole_config_by_config_path(old_run, is_users_own):
    folder = old_run / ".hydra"
    drop_epochs(folder / "config.yaml")
    if is_users_own:
        (folder / "overrides.yaml").unlink()
    resolver = Composer(config_path=str(folder)).resolver
    assert added_values(resolver.resolve([]).values) == [1, "none", None]
    typed = map(parse, ["algo.epochs=3", "network.norm=layer", "network.critic_hidden=[2]"])
    assert added_values(resolver.resolve(list(typed)).values) == [3, "layer", (2,)]


class Subclass(PPO):
    pass


@pytest.mark.parametrize("name", ["name: ppo", f"name: mine\n_target_: {__name__}.Subclass"])
def test_a_copy_of_an_algos_yaml(old_run, tmp_path, name):
    file = tmp_path / "conf/algo/mine.yaml"
    file.parent.mkdir(parents=True)
    file.write_text((CONF / "algo/ppo.yaml").read_text().replace("name: ppo", name))
    drop_epochs(file)
    job = plan("algo=mine", "preset=null", config_dir=tmp_path / "conf")
    assert job.settings.algo.fixed["epochs"] == job.resolved.values["algo.epochs"] == 1


def test_a_trainer_of_the_users_gains_only_what_it_inherits(old_run):
    @dataclass(frozen=True)
    class Namesake(Trainer.Settings):
        epochs: int

    values = {"algo.name": "ppo", "algo.gamma": 0.5}
    assert schema.check_algo_values(values | {"algo.epochs": 1}, Trainer.Settings) == values
    with pytest.raises(Refusal, match=r"has no setting algo\.epochs"):
        schema.check_algo_values(values | {"algo.epochs": 2}, Trainer.Settings)
    with pytest.raises(Refusal, match=r"needs algo\.epochs"):
        schema.check_algo_values(values, Namesake)


def test_an_added_key_cannot_be_edited_under_an_older_checkpoint(old_run):
    assert open_run(old_run).checkpoint()
    file = old_run / ".hydra/config.yaml"
    file.write_text(file.read_text().replace("network:\n", "network:\n  norm: layer\n"))
    with pytest.raises(Refusal, match=r"network\.norm is layer .* trained with none"):
        open_run(old_run).checkpoint()
