"""Networks that tell the domains apart. Their widths follow the detector's, and are the papers' at the paper's."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.models.layers.conv import Conv


class _ScaledGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, factor: float) -> Tensor:
        ctx.factor = factor
        return values.view_as(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.factor, None


def scale_gradient(values: Tensor, factor: float) -> Tensor:
    """The identity, whose gradient is multiplied by `factor`. A negative one reverses it."""
    return _ScaledGradient.apply(values, factor)


class PooledImageHead(nn.Module):
    """ALDI's: a map [N, C, H, W] to one logit an image, [N, 1, 1, 1]."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv, self.output = nn.Conv2d(channels, channels, 3), nn.Conv2d(channels, 1, 1)

    def forward(self, maps: Tensor) -> Tensor:
        if min(maps.shape[2:]) < 3:  # The convolution has no padding of its own.
            maps = F.pad(maps, (1, 1, 1, 1))
        return self.output(self.conv(maps).relu().mean((2, 3), keepdim=True))


def at_image_head(channels: int) -> nn.Module:
    """A map to a logit for each of its cells."""
    widths = [channels, channels, channels // 2, channels // 2]
    hidden = [layer for pair in pairwise(widths) for layer in (Conv(*pair, 3), nn.LeakyReLU(0.2))]
    return nn.Sequential(*hidden, Conv(widths[-1], 1, 3))


def sada_image_head(channels: int) -> nn.Module:
    """A map to a logit for each of its cells."""
    head = nn.Sequential(Conv(channels, 2 * channels, 1), nn.ReLU(), Conv(2 * channels, 1, 1))
    return _initialised(head, 0.001)


def aldi_instance_head(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))


def sada_instance_head(width: int) -> nn.Module:
    hidden = [layer for _ in range(2) for layer in (nn.Linear(width, width), nn.ReLU(), nn.Dropout(0.5))]
    return _initialised(nn.Sequential(*hidden, nn.Linear(width, 1)), 0.01)


def _initialised(head: nn.Module, deviation: float) -> nn.Module:
    for name, parameter in head.named_parameters():
        nn.init.normal_(parameter, std=deviation) if name.endswith("weight") else nn.init.zeros_(parameter)
    return head
