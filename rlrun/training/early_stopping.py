"""Minibatch updates that each member ends by itself, once a metric passes its limit."""

from collections.abc import Sequence

import numpy as np

from rlrun.algos.feeds import Minibatches
from rlrun.engine.runner import Runner
from rlrun.envs.interface import Envs
from rlrun.errors import Refusal
from rlrun.training.learner import Learner
from rlrun.training.routines import MinibatchRoutine

EPOCHS_TAG = "update/epochs"  # run on a rollout, the last perhaps only in part


class EarlyStoppingRoutine(MinibatchRoutine):
    """The limits are checked between updates, outside the entries, so they change no graph."""

    def __init__(self, learner: Learner, feed: Minibatches) -> None:
        super().__init__(learner, feed)
        self.limits = {
            tag: np.broadcast_to(np.ravel(limit), learner.members)
            for tag, limit in feed.stop_above.items()
        }

    def tags(self) -> list[str]:
        return [*super().tags(), EPOCHS_TAG]

    def dry_run(self) -> None:
        super().dry_run()
        returned = self.updates["update"].widths
        for tag in sorted(self.limits.keys() - returned.keys()):
            raise Refusal(
                f"The trainer's feed has a limit on {tag}, but its update() returns no such "
                f"metric. Return it, or limit one of these: {', '.join(returned)}."
            )

    def start(self, runner: Runner, envs: Envs, seeds: Sequence[int]) -> None:
        super().start(runner, envs, seeds)
        update = self.updates["update"]
        self.watched = [(update.reported(t), update.counted(t), x) for t, x in self.limits.items()]
        self.trainer_state = list(self.learner.trainer.state_dict(keep_vars=True).values())

    def learn(self) -> None:
        self.run["prepare"]()
        updates = np.zeros(len(self.alive))
        for _ in self.minibatches():
            self.run["update"]()
            updates += self.learning
            if stopping := self._over_a_limit():
                self.learning[stopping] = False
                if not self.learning.any():
                    break
                for member in stopping:
                    self.runner.pause(member, self.trainer_state)
        self.runner.unpause()
        self.learning[...] = self.alive
        self.metrics.add(EPOCHS_TAG, self.epochs * updates / self.calls_per_round["update"])

    def _over_a_limit(self) -> list[int]:
        """Of the members that took part in the latest update."""
        return [
            member
            for member in np.flatnonzero(self.learning).tolist()
            if any(
                values[member, counted[member]].mean() > limits[member]
                for values, counted, limits in self.watched
            )
        ]
