"""REINFORCE (Williams, 1992): make actions likelier in proportion to the return that followed.

It needs no critic, and its gradient is unbiased but very noisy. One is trained all the same, so
that there are TD errors to look at. It only observes: the actor never depends on it, which is why
the actor's return cannot bootstrap at a time limit.

Deviations: the step is not scaled by gamma^t, and an episode's steps make one update. By default
its losses are averaged and its returns standardised, both of which bias the gradient. With one env,
standardising leaves only how the steps of an episode compare with one another.
"""

from rlrun.algos.batch import Rollout
from rlrun.algos.estimators import episode_return, standardize, td_target
from rlrun.algos.policy_gradient import WholeEpisode, critic_metrics, policy_loss
from rlrun.algos.trainer import Metrics


class Reinforce(WholeEpisode):
    can_share = False
    actor_uses_critic = False

    def update(self, batch: Rollout) -> Metrics:
        settings = self.settings
        policy = self.actor(batch.obs)
        weight = episode_return(batch, settings.gamma, next_value=None)
        if settings.standardize:
            weight = standardize(batch, weight)

        value, next_value = self.critic(batch.obs), self.critic(batch.next_obs)
        delta = td_target(batch, next_value, settings.gamma) - value
        target = episode_return(batch, settings.gamma, next_value if settings.bootstrap else None)

        reduce = batch.sum if settings.reduction == "sum" else batch.mean
        step = self.descend(
            actor=reduce(policy_loss(policy, batch.action, weight, settings.entropy_weight)),
            critic=reduce(settings.value_weight * (target - value).square()),
        )
        return step | critic_metrics(delta, target, value) | self.policy_metrics(policy)
