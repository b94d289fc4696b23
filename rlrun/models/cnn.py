"""The convolutions behind `network=cnn`. An ordinary nn.Module, like any that a user may write."""

from collections.abc import Sequence

from torch import Tensor, nn


def kernel_size_and_stride(side: int) -> tuple[int, int]:
    """Shrink large images quickly, as DQN's network does, and small ones gently."""
    if side >= 64:
        return 8, 4
    if side >= 12:
        return 4, 2
    return min(3, side), 1


class Cnn(nn.Module):
    """Takes [height, width] images, or three axes of which the shorter end is the channels. A stack
    of such colour images becomes one with the channels of them all."""

    def __init__(self, obs_shape: tuple[int, ...], channels: Sequence[int]) -> None:
        super().__init__()
        if len(obs_shape) not in (2, 3, 4):
            raise ValueError(f"images have 2 to 4 axes, but observations have shape {obs_shape}")
        frames, *image = self.shape = (1, 1, *obs_shape)[-4:]
        self.channels_last = image[2] < image[0]
        inputs = frames * image[2 if self.channels_last else 0]
        side = min(image[:2] if self.channels_last else image[1:])
        self.layers = nn.Sequential()
        for outputs in channels:
            kernel_size, stride = kernel_size_and_stride(side)
            convolution = nn.Conv2d(inputs, outputs, kernel_size, stride)
            nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
            self.layers.append(convolution).append(nn.ReLU())
            inputs, side = outputs, (side - kernel_size) // stride + 1

    def forward(self, obs: Tensor) -> Tensor:
        images = obs.view(-1, *self.shape)
        if self.channels_last:
            return self.layers(images.movedim(1, 3).flatten(3).permute(0, 3, 1, 2))
        return self.layers(images.flatten(1, 2))
