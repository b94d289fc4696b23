"""The overrides that a diagnosis suggests. Each names only keys that have an effect on the run."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from rlrun.analysis.diagnosis.traits import traits
from rlrun.config.presets import preset_steps
from rlrun.records.summary import Summary

# All rules but SGD divide the gradient's scale out, so much the same rates suit every env.
USUAL_RATE, USUAL_SGD_RATE = 1e-3, 1e-2
USUAL_TRACED_RATE = 2e-4  # with eligibility traces, where every single sample makes a step
HIGH, HIGH_SGD, LOW = 10, 100, 0.1  # times the usual rate
CRITIC_LEAD = 3  # the critic's usual rate, over the actor's
SHORT = 0.5  # share of its preset's steps, up to which a run has not had the time to learn


class Advice:
    def __init__(self, config: Mapping[str, Any], summary: Summary, tags: Collection[str]) -> None:
        self.config, self.summary = config, summary
        self.algo, self.optimizer = config["algo"], config["optimizer"]
        self.lr, self.critic_lr = self.optimizer["lr"], self.optimizer["critic_lr"]
        self.traits = traits(summary, config, tags)
        self.has_critic_rate = self.traits.has_critic_rate
        sgd = self.optimizer["name"] == "sgd"
        scale_free = USUAL_TRACED_RATE if "trace_lambda" in self.algo else USUAL_RATE
        self.usual = USUAL_SGD_RATE if sgd else scale_free
        self.high = self.usual * (HIGH_SGD if sgd else HIGH)
        self.is_high, self.is_low = self.lr >= self.high, self.lr <= self.usual * LOW
        self.critic_is_high = self.has_critic_rate and self.critic_lr >= 5 * self.high
        self.critic_is_slower = self.has_critic_rate and self.critic_lr < self.lr

    @property
    def usual_steps(self) -> int | None:
        """Its preset's steps, if the run gets far fewer. Its rate is then not to blame."""
        usual = preset_steps(self.traits.algo, self.config["env"]["id"])
        steps = max(self.config["total_steps"], self.summary.steps)
        return usual if usual and steps <= SHORT * usual else None

    def rate(self, lr: float) -> str:
        """A critic's rate that was typed does not follow, so it is set as well."""
        words = _set("optimizer.lr", lr)
        followed = self.lr * self.optimizer["critic_lr_scale"]
        if self.has_critic_rate and abs(self.critic_lr - followed) > 1e-9 * followed:
            words += " " + _set("optimizer.critic_lr", CRITIC_LEAD * lr)
        return words

    def lower_rates(self) -> str | None:
        """For rates that are far above the usual ones."""
        if self.is_high:
            return self.rate(self.usual)
        if self.critic_is_high:
            return _set("optimizer.critic_lr", CRITIC_LEAD * self.usual)
        return None

    def usual_rates(self) -> str | None:
        """For rates that are far from the usual ones, either way."""
        return self.lower_rates() or (self.rate(self.usual) if self.is_low else None)

    def slower(self) -> str:
        return self.lower_rates() or self.rate(self.lr / 3)

    def faster(self) -> str:
        """In a short run, the steps come first, and only an unusual rate is changed as well."""
        if self.usual_steps:
            return " ".join(filter(None, (self.usual_rates(), self.longer())))
        return self.usual_rates() or self.rate(self.lr * 3)

    def faster_critic(self) -> str:
        if not self.has_critic_rate:
            weight = self.algo.get("value_weight")  # a user's trainer may have none
            if weight is None:
                return self.slower()
            return _set("algo.value_weight", max(4 * weight, 0.5))
        return _set("optimizer.critic_lr", CRITIC_LEAD * max(self.lr, self.critic_lr))

    def smaller_steps(self) -> str:
        clip = " optimizer.max_grad_norm=0.5" if self.optimizer["max_grad_norm"] is None else ""
        return self.slower() + clip

    def more_exploration(self) -> str:
        algo = self.algo
        if "entropy_weight" in algo:
            return _set("algo.entropy_weight", max(10 * algo["entropy_weight"], 0.01))
        if algo.get("tune_temperature") is False:
            return _set("algo.temperature", max(10 * algo["temperature"], 0.01))
        return self.slower()

    def less_exploration(self) -> str:
        """So that the policy that trains comes closer to the deterministic one."""
        weight = self.algo.get("entropy_weight")
        return _set("algo.entropy_weight", weight / 10) if weight else self.longer()

    def steadier_targets(self) -> str:
        algo = self.algo
        if algo.get("double") is False:
            return "algo.double=true"
        if algo["gamma"] > 0.999:
            return "algo.gamma=0.99"
        if "target_every_updates" in algo:
            return f"algo.target_every_updates={max(4 * algo['target_every_updates'], 100)}"
        return _set("algo.tau", min(algo["tau"] / 4, 0.02)) if "tau" in algo else self.slower()

    def longer(self) -> str:
        """A resumed run may have gone past the limits in its config."""
        done = {"total_steps": self.summary.steps, "max_episodes": self.summary.episodes}
        limits = {key: max(self.config[key], done[key]) for key in done if self.config[key]}
        factor = max((self.usual_steps or 0) / limits["total_steps"], 2)
        return " ".join(f"{key}={float(f'{factor * n:.2g}'):.0f}" for key, n in limits.items())


def directions(override: str, values: Mapping[str, Any]) -> dict[str, int]:
    """For each number in `values` that the override changes, 1 if it rises or -1 if it falls."""
    found = {}
    for key, _, text in (word.partition("=") for word in override.split()):
        with suppress(KeyError, TypeError, ValueError):
            if change := float(text) - values[key]:
                found[key] = 1 if change > 0 else -1
    return found


def compatible(overrides: Iterable[str], values: Mapping[str, Any]) -> list[str]:
    """Those that move no setting against an earlier one. A lower rate for both networks is also
    against a higher one for the critic."""
    kept, moved = [], dict[str, int]()
    for override in overrides:
        moves = directions(override, values)
        if "optimizer.lr" in moves:
            moves.setdefault("optimizer.critic_lr", moves["optimizer.lr"])
        if all(moved.get(key, sign) == sign for key, sign in moves.items()):
            kept.append(override)
            moved |= moves
    return kept


def _set(key: str, value: float) -> str:
    return f"{key}={value:.2g}"
