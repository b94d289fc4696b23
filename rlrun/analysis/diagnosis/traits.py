"""What the rules need to know about a run's trainer."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from rlrun.records.summary import Summary


class Traits(NamedTuple):
    algo: str  # whose presets say how long a run usually takes
    has_critic_rate: bool
    actor_uses_critic: bool


def traits(summary: Summary, config: Mapping[str, Any], tags: Collection[str]) -> Traits:
    """As the summary records them. One from before 0.3.0 does not, so the config has to tell."""
    algo = config["algo"]["name"]
    has_critic_rate, actor_uses_critic = summary.has_critic_rate, summary.actor_uses_critic
    if has_critic_rate is None:
        two_networks = algo != "dqn"
        if config["algo"].get("_target_"):  # of a user's trainer, only its records tell
            two_networks = "grad_norm/actor" in tags and "grad_norm/critic" in tags
        has_critic_rate = two_networks and not config["network"]["shared"]
    if actor_uses_critic is None:
        actor_uses_critic = algo != "reinforce"
    return Traits(algo, has_critic_rate, actor_uses_critic)
