"""The block that runs `network._target_`: an ordinary nn.Module, once for each member."""

import inspect
import math
from collections.abc import Iterator

import torch
from torch import Generator, Tensor, nn
from torch.func import functional_call, vmap

from rlrun.models.blocks import Block, Context
from rlrun.settings import NetworkSettings
from rlrun.usercode.blame import import_target
from rlrun.usercode.seeding import seeded_globals

MODAL_LAYERS = (nn.modules.batchnorm._BatchNorm, nn.modules.dropout._DropoutNd)


class Encoder(Block):
    """From observations to features. A module whose `forward` has an argument `action` also gets
    the action of a critic Q(s, a), and None in any other network."""

    def __init__(
        self, settings: NetworkSettings, obs_shape: tuple[int, ...], action_size: int = 0
    ) -> None:
        self.settings, self.obs_shape, self.action_size = settings, obs_shape, action_size
        self.module = self.build(settings, obs_shape, seed=0, action_size=action_size)
        self.takes_action = _takes_action(self.module)
        self.shapes = {name: weight.shape for name, weight in _trained(self.module)}
        # A trial as in a sweep, so that a module which cannot be batched fails here.
        params = [weight.reshape(1, -1).expand(2, -1) for _, weight in _trained(self.module)]
        action = torch.zeros(2, 2, action_size, requires_grad=True) if action_size else None
        with torch.enable_grad():
            features = self(params, torch.zeros(2, 2, math.prod(obs_shape)), Context(action))
            self.uses_action = action is not None and _depends_on(features.sum(), action)
        self.outputs = features.shape[-1]

    @staticmethod
    def build(
        settings: NetworkSettings, obs_shape: tuple[int, ...], seed: int, action_size: int = 0
    ) -> nn.Module:
        assert settings.target is not None
        factory, kwargs = import_target(settings.target), dict(settings.kwargs)
        if _takes_action(factory) and "action_size" in inspect.signature(factory).parameters:
            kwargs.setdefault("action_size", action_size)
        # Modules initialise themselves from the global generators.
        with seeded_globals(seed):
            module = factory(obs_shape, **kwargs)
            features = _try(module, obs_shape, action_size)  # lazy layers make their weights
        if not isinstance(features, Tensor) or features.ndim < 2 or len(features) != 2:
            raise ValueError("forward must return one tensor, [batch, features]")
        for layer in module.modules():
            if isinstance(layer, MODAL_LAYERS):
                raise ValueError(
                    f"its {type(layer).__name__} would act differently while collecting and while "
                    "learning, unlike LayerNorm and GroupNorm"
                )
        return module

    def untrained(self) -> list[Tensor]:
        """Buffers and frozen parameters, which all members share."""
        return [
            *self.module.buffers(),
            *(w for w in self.module.parameters() if not w.requires_grad),
        ]

    def weight_reuses(self) -> int:
        """Products beyond one for each weight: a convolution repeats its own at every position."""
        reuses = []

        def count(layer: nn.Module, _inputs: object, output: Tensor) -> None:
            if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d):
                reuses.append(layer.weight.numel() * (output[0, 0].numel() - 1))

        with nn.modules.module.register_module_forward_hook(count):
            _try(self.module, self.obs_shape, self.action_size)
        return sum(reuses)

    def draw(self, generator: Generator) -> list[Tensor]:
        seed = int(torch.randint(2**31, (), generator=generator))
        module = self.build(self.settings, self.obs_shape, seed, self.action_size)
        return [weight for _, weight in _trained(module)]

    def __call__(self, params: list[Tensor], x: Tensor, context: Context) -> Tensor:
        def one_member(params: list[Tensor], obs: Tensor, action: Tensor | None = None) -> Tensor:
            shapes = self.shapes.items()
            weights = {n: p.view(shape) for (n, shape), p in zip(shapes, params, strict=True)}
            # Copies, as the module may change its inputs in place.
            own_obs = obs.view(-1, *self.obs_shape).clone()
            own_action = None if action is None else action.flatten(0, -2).clone()
            kwargs = {"action": own_action} if self.takes_action else {}
            return functional_call(self.module, weights, own_obs, kwargs).flatten(1)

        inputs = (x, context.action) if self.takes_action and self.action_size else (x,)
        # vmap would take longer than a small module does, and would fix an export's batch size.
        if len(x) == 1:
            return one_member(params, *inputs).unsqueeze(0)
        return vmap(one_member)(params, *inputs)


def _takes_action(module: object) -> bool:
    """Of a module or its class."""
    forward = getattr(module, "forward", None)
    return inspect.isroutine(forward) and "action" in inspect.signature(forward).parameters


def _depends_on(output: Tensor, x: Tensor) -> bool:
    """By the operations between them, whatever their first weights are."""
    return output.requires_grad and torch.autograd.grad(output, x, allow_unused=True)[0] is not None


def _trained(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    return ((name, w.detach()) for name, w in module.named_parameters() if w.requires_grad)


def _try(module: nn.Module, obs_shape: tuple[int, ...], action_size: int) -> object:
    """What the module makes of a batch of two."""
    action = torch.zeros(2, action_size) if action_size else None
    kwargs = {"action": action} if _takes_action(module) else {}
    return module(torch.zeros(2, *obs_shape), **kwargs)
