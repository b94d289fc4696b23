"""An algo that extends a built-in trainer is compared with it on equal terms."""

import pytest
from cli_support import resolve, write_files

from rlrun.algos.ppo import PPO
from rlrun.algos.sac import SAC
from rlrun.algos.stream_ac import StreamAC
from rlrun.config.files import CONF


class MyPPO(PPO):
    pass


class MyMyPPO(MyPPO):
    pass


class MySAC(SAC):
    pass


class MyStreamAC(StreamAC):
    pass


def copy_of(algo, trainer):
    keys = (CONF / f"algo/{algo}.yaml").read_text().split(f"name: {algo}\n")[1]
    return f"name: mine\n_target_: {__name__}.{trainer.__name__}\n{keys}"


def but_for_names(job):
    return {k: v for k, v in job.values.items() if k not in ("algo.name", "algo._target_")}


@pytest.mark.parametrize(
    ("algo", "trainer", "line"),
    [
        ("ppo", MyPPO, ""),
        ("ppo", MyMyPPO, "env.id=Other-v0"),
        ("ppo", MyPPO, "preset=general"),
        ("ppo", MyPPO, "preset=null"),
        ("sac", MySAC, ""),
        ("stream_ac", MyStreamAC, ""),
    ],
)
def test_a_subclass_has_its_parents_values(tmp_path, algo, trainer, line):
    write_files(tmp_path, {"algo/mine": copy_of(algo, trainer)})
    mine, parents = resolve(f"algo=mine {line}", tmp_path), resolve(f"algo={algo} {line}")
    assert but_for_names(mine) == but_for_names(parents)


def test_what_the_subclass_changes_or_lacks_stays_so(tmp_path):
    text = copy_of("ppo", MyPPO).replace("batch_size: 128", "batch_size: 7")
    write_files(tmp_path, {"algo/mine": text.replace("rollout_steps:", "# rollout_steps:")})
    job = resolve("algo=mine", tmp_path)
    assert job.stack.choices["preset"] == "ppo/cartpole"
    assert (job.values["algo.batch_size"], "algo.rollout_steps" in job.values) == (7, False)


def test_its_own_presets_come_first(tmp_path):
    own = {"algo/mine": copy_of("ppo", MyPPO), "preset/mine/general": "total_steps: 5\n"}
    values = resolve("algo=mine", write_files(tmp_path, own)).values
    assert (values["total_steps"], values["env.num_envs"]) == (5, 1)
