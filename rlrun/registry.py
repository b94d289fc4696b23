"""Algo key -> trainer class."""

from rlrun.algos.a2c import A2C
from rlrun.algos.a3c import A3C
from rlrun.algos.actor_critic import ActorCritic
from rlrun.algos.crossq import CrossQ
from rlrun.algos.ddpg import DDPG
from rlrun.algos.dqn import DQN
from rlrun.algos.mc_actor_critic import MonteCarloActorCritic
from rlrun.algos.ppo import PPO
from rlrun.algos.reinforce import Reinforce
from rlrun.algos.sac import SAC
from rlrun.algos.td3 import TD3
from rlrun.algos.trainer import Trainer
from rlrun.errors import Refusal, did_you_mean
from rlrun.usercode.blame import import_target

TRAINERS: dict[str, type[Trainer]] = {
    "reinforce": Reinforce,
    "mc_actor_critic": MonteCarloActorCritic,
    "actor_critic": ActorCritic,
    "a2c": A2C,
    "a3c": A3C,
    "ppo": PPO,
    "dqn": DQN,
    "ddpg": DDPG,
    "td3": TD3,
    "sac": SAC,
    "crossq": CrossQ,
}


def base_algo(trainer: type[Trainer]) -> str | None:
    """The built-in algorithm that it is or extends."""
    names = {built_in: name for name, built_in in TRAINERS.items()}
    return next((names[cls] for cls in trainer.__mro__ if cls in names), None)


def trainer_class(name: str, target: str | None) -> type[Trainer]:
    """The class that `algo._target_` names, or else the one registered as `algo.name`."""
    if target is None:
        if name not in TRAINERS:
            raise Refusal(
                f"No trainer is registered as {name}.{did_you_mean(name, TRAINERS)} "
                "Name a class of your own with algo._target_."
            )
        return TRAINERS[name]
    try:
        found = import_target(target)
    except Refusal:
        raise
    except Exception as error:  # importing a user's module runs their code
        raise Refusal(
            f"algo._target_={target} cannot be imported: {error}. "
            "Write module.Class, with the module in the working directory."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Trainer)):
        raise Refusal(f"algo._target_={target} must be a subclass of rlrun.algos.trainer.Trainer.")
    return found
