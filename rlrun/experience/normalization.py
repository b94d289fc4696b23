"""Running statistics of observations and returns, and the scaling that they give."""

from typing import NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete
from torch import Tensor, nn

from rlrun.envs.interface import EnvSpec
from rlrun.envs.spaces import BRIGHT
from rlrun.jit import bind, in_place

CLIP = 10.0


def has_measurements(spec: EnvSpec) -> bool:
    """Pixels and one-hot codes already lie between 0 and 1, so they are never standardised."""
    coded = isinstance(spec.observation_space, Discrete | MultiDiscrete | MultiBinary)
    return not (spec.is_image or coded)


class PixelScale(nn.Module):
    """Bytes are divided by 255 from the first bright one on. Until then they are taken for codes,
    as a grid world's are, which would all but vanish."""

    def __init__(self, members: int) -> None:
        super().__init__()
        self.divisor = nn.Buffer(torch.ones(members, 1))

    def notice(self, *observations: np.ndarray) -> bool:
        """Of [member, env, size]. Returns whether some member has yet to see a bright one."""
        divisor = self.divisor.numpy()
        for obs in observations:
            divisor[obs.max((1, 2)) >= BRIGHT] = 255
        return bool((divisor == 1).any())

    def forward(self, obs: Tensor) -> Tensor:
        return obs / self.divisor.unsqueeze(1)


class Moments(nn.Module):
    """Each member's mean and variance. `center` and `scale` change only on `publish`, so the
    policy is the same function while a rollout is gathered and while it is learnt from."""

    def __init__(self, members: int, size: int) -> None:
        super().__init__()
        self.count = nn.Buffer(torch.zeros(members, dtype=torch.float64))
        self.mean = nn.Buffer(torch.zeros(members, size, dtype=torch.float64))
        self.square_sum = nn.Buffer(torch.zeros_like(self.mean))  # of deviations from the mean
        self.center = nn.Buffer(torch.zeros(members, size))
        self.scale = nn.Buffer(torch.ones(members, size))

    def standardize(self, x: Tensor) -> Tensor:
        """[member, sample, size] with mean 0 and deviation 1."""
        return ((x - self.center.unsqueeze(1)) * self.scale.unsqueeze(1)).clamp(-CLIP, CLIP)

    def rescale(self, x: Tensor) -> Tensor:
        """[member, sample] over the deviation. Shifting rewards would change the best policy."""
        return (x * self.scale).clamp(-CLIP, CLIP)


class Normalizers(NamedTuple):
    """Those that a run uses."""

    obs: Moments | None
    returns: Moments | None
    pixels: PixelScale | None


class MomentsAccumulator:
    """Feeds `Moments` from an array, [member, env, size], that the collector keeps refilling."""

    def __init__(self, moments: Moments, values: np.ndarray, active: np.ndarray) -> None:
        running = (moments.count.numpy(), moments.mean.numpy(), moments.square_sum.numpy())
        self.add = bind(_add, values, active, *running)
        self.publish = bind(_publish, *running, moments.center.numpy(), moments.scale.numpy())


@in_place(error_model="numpy")
def _add(
    values: np.ndarray,
    active: np.ndarray,
    count: np.ndarray,
    mean: np.ndarray,
    square_sum: np.ndarray,
) -> None:
    """Welford's update."""
    for member in range(values.shape[0]):
        for env in range(values.shape[1]):
            if active[member, env]:
                count[member] += 1
                for i in range(values.shape[2]):
                    x = values[member, env, i]
                    before = x - mean[member, i]
                    mean[member, i] += before / count[member]
                    square_sum[member, i] += before * (x - mean[member, i])


@in_place(error_model="numpy")
def _publish(
    count: np.ndarray,
    mean: np.ndarray,
    square_sum: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
) -> None:
    for member in range(mean.shape[0]):
        if count[member] > 1:
            for i in range(mean.shape[1]):
                center[member, i] = mean[member, i]
                scale[member, i] = (square_sum[member, i] / count[member] + 1e-8) ** -0.5
