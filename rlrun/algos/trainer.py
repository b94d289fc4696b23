"""The contract between an algorithm and the rest of rlrun.

A trainer is plain torch. Its tensors have a leading member axis, one row for each run that is
trained alongside, and nothing may reduce over that axis. So that its methods can be compiled:

- all its changing state is in buffers, which it changes in place;
- shapes are fixed, and there is no `.item()` and no branch on a tensor's value;
- random numbers arrive as arguments.
"""

from abc import ABCMeta
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from gymnasium import Space
from torch import Tensor, nn

from rlrun.algos.feeds import Feed
from rlrun.models.distributions import Distribution
from rlrun.models.optimizers import Optimizer, norm
from rlrun.models.parts import Parts
from rlrun.settings import Range
from rlrun.usercode.blame import no_exit
from rlrun.usercode.seeding import seeded_globals

# A setting typed as a tensor is [member, 1]: runs that differ in it can still train together.
Fraction = Annotated[Tensor, Range(0, 1)]
Weight = Annotated[Tensor, Range(0)]
Scale = Annotated[Tensor, Range(0, open_low=True)]

# By TensorBoard tag, each [member] or [member, sample]. Per-sample `td_delta` becomes the
# td_delta/* tags; `critic/target` with `critic/error` becomes critic/explained_variance.
Metrics = dict[str, Tensor]

NoiseKind = Literal["normal", "exponential", "uniform"]


@dataclass(frozen=True)
class Appraisal:
    """What a trainer makes of some observations. Values are [member, sample]."""

    value: Tensor  # V(s), or Q(s, a) of the best action
    bootstrap: Tensor  # what a TD target counts for arriving here, without any noise
    policy: Distribution | None = None  # None if the best action is all there is
    squashed: bool = False  # the policy's samples go through tanh
    q: Tensor | None = None  # of every discrete action, [member, sample, action]


class _Seeded(ABCMeta):
    """What a constructor draws from the global generators is the same every time."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        with no_exit(), seeded_globals(0):
            return super().__call__(*args, **kwargs)


class Trainer(nn.Module, metaclass=_Seeded):
    @dataclass(frozen=True)
    class Settings:
        """The fields of the algorithm's YAML file."""

        gamma: Fraction

    actions: ClassVar[tuple[type[Space], ...]]  # the action spaces that it takes
    needs_bounds: ClassVar[bool] = False  # Box actions must be finite
    can_share: ClassVar[bool] = False  # takes network=shared
    can_duel: ClassVar[bool] = False  # takes network=dueling
    actor_uses_critic: ClassVar[bool] = True  # False if the critic only observes
    has_traces: ClassVar[bool] = False  # keeps an eligibility trace for each env and weight

    noise_kind: NoiseKind  # of the noise that `act` takes
    noise_shape: tuple[int, ...]  # of that noise, for one env
    actor_optimizer: Optimizer
    critic_optimizer: Optimizer
    update: Callable[..., Metrics]  # its arguments depend on the feed

    def __init__(self, settings: Settings, parts: Parts) -> None:
        super().__init__()
        self.settings, self.clock = settings, parts.clock
        for name, value in vars(settings).items():
            if isinstance(value, Tensor):
                self.register_buffer(f"setting_{name}", value, persistent=False)

    def feed(self) -> Feed:
        """How experience should be gathered and handed to `update`."""
        raise NotImplementedError

    def act(self, obs: Tensor, noise: Tensor) -> Tensor:
        """The exploring action, [member, env, component]."""
        raise NotImplementedError

    def best_action(self, obs: Tensor) -> Tensor:
        """The deterministic action, for evaluation."""
        raise NotImplementedError

    def appraise(self, obs: Tensor) -> Appraisal | None:
        """For `rlrun explain`, which otherwise shows only actions and rewards."""
        return None

    def idle_settings(self) -> dict[str, str]:
        """Config keys that have no effect in this run, each with the reason."""
        return {}

    def optimizers(self) -> list[Optimizer]:
        return [module for module in self.children() if isinstance(module, Optimizer)]

    def descend(self, actor: Tensor | None = None, critic: Tensor | None = None) -> Metrics:
        """One gradient step on each loss, [member]. Neither loss reaches the other network,
        unless they share a trunk: then the two gradients are added and clipped as one."""
        losses = _by_role(actor, critic)
        grads = {role: self._optimizer(role).gradient(loss) for role, loss in losses.items()}
        metrics = {f"loss/{role}": loss for role, loss in losses.items()}
        return metrics | self.apply_gradients(**grads)

    def apply_gradients(self, actor: Tensor | None = None, critic: Tensor | None = None) -> Metrics:
        """The second half of `descend`, for gradients, [member, n], that are no loss's."""
        metrics: Metrics = {}
        steps: dict[Optimizer, tuple[Tensor, Tensor, Tensor]] = {}
        for role, grad in _by_role(actor, critic).items():
            optimizer = self._optimizer(role)
            grad_norm, lr = norm(grad), optimizer.lr()
            metrics |= {f"grad_norm/{role}": grad_norm, f"lr/{role}": lr}
            if optimizer in steps:
                grad = grad + steps[optimizer][0]
                grad_norm = norm(grad)
            steps[optimizer] = (grad, grad_norm, lr)
        for optimizer, step in steps.items():
            optimizer.step(*step)
        return metrics

    def _optimizer(self, role: str) -> Optimizer:
        return self.actor_optimizer if role == "actor" else self.critic_optimizer


def _by_role(actor: Tensor | None, critic: Tensor | None) -> dict[str, Tensor]:
    return {role: x for role, x in (("actor", actor), ("critic", critic)) if x is not None}
