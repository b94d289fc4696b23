"""From settings to the routine that carries out their trainer's feed."""

from collections.abc import Sequence

from rlrun.algos.feeds import AsyncRollouts, Episodes, Feed, Minibatches, Replay, Rollouts
from rlrun.algos.trainer import Trainer
from rlrun.envs.interface import EnvSpec
from rlrun.errors import Refusal
from rlrun.models.network import Network
from rlrun.registry import trainer_class
from rlrun.settings import RunSettings
from rlrun.training.asynchronous import AsyncRoutine
from rlrun.training.early_stopping import EarlyStoppingRoutine
from rlrun.training.learner import Learner
from rlrun.training.replay import ReplayRoutine
from rlrun.training.routines import EpisodeRoutine, MinibatchRoutine, RolloutRoutine, Routine
from rlrun.usercode.blame import import_target
from rlrun.usercode.modules import is_patched, is_users

# An entry that runs less often than this share of the most frequent update is not worth a graph.
MIN_CALL_SHARE = 0.03


def build_routine(members: Sequence[RunSettings], spec: EnvSpec) -> Routine:
    return routine_for(Learner(members, spec), spec)


def routine_for(learner: Learner, spec: EnvSpec, feed: Feed | None = None) -> Routine:
    """For the trainer's own feed, unless another is given."""
    match feed := feed or learner.trainer.feed():
        case Rollouts():
            return RolloutRoutine(learner, feed.steps)
        case AsyncRollouts():
            return AsyncRoutine(learner, feed)
        case Minibatches() if feed.stop_above:
            return EarlyStoppingRoutine(learner, feed)
        case Minibatches():
            return MinibatchRoutine(learner, feed)
        case Replay():
            return ReplayRoutine(learner, feed)
        case Episodes():
            if spec.max_episode_steps is None:
                raise Refusal(
                    f"This algo learns from whole episodes, but {spec.id} has no time "
                    "limit. Give it one, such as env.max_episode_steps=500, or try algo=a2c."
                )
            return EpisodeRoutine(learner, spec.max_episode_steps)
    raise TypeError(f"feed() returned {feed!r}, which is none of those in rlrun.algos.feeds")


def has_users_code(settings: RunSettings) -> bool:
    """In the trainer or the network, by `_target_` or by a patch of rlrun's own classes."""
    classes: list[object] = [trainer_class(settings.algo.name, settings.algo.target)]
    if settings.network.target:
        classes.append(import_target(settings.network.target))
    return any(map(is_users, classes)) or is_patched(Trainer, Network)


def hot_entries(routine: Routine) -> list[str]:
    calls = routine.calls_per_round
    return ["act", *(n for n in routine.updates if calls[n] >= MIN_CALL_SHARE * calls["update"])]
