"""How far apart a classifier's pooled features of the two domains are. Each takes [N, D] of both, in float32."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.objectives.discriminators import scale_gradient

_BANDWIDTH_POWERS = range(-2, 3)
_SMALLEST_BANDWIDTH = 1e-8
_DISCRIMINATOR_WIDTH = 4096


def squared_distances(points: Tensor) -> Tensor:
    """[N, N] for points [N, D], without a tensor of all their differences."""
    centred = points - points.mean(0)  # Far from the origin, the subtraction below would lose their digits.
    products = centred @ centred.T
    return (products.diagonal() + products.diagonal()[:, None] - 2 * products).clamp(min=0)


def mmd(source: Tensor, target: Tensor) -> Tensor:
    """With the sum of five Gaussian kernels around the mean squared distance."""
    distances, count = squared_distances(torch.cat([source, target])), len(source)
    bandwidth = (distances.detach().sum() / (len(distances) * (len(distances) - 1))).clamp(min=_SMALLEST_BANDWIDTH)
    kernel = torch.stack([(-distances / (bandwidth * 2.0**power)).exp() for power in _BANDWIDTH_POWERS]).sum(0)
    return kernel[:count, :count].mean() + kernel[count:, count:].mean() - 2 * kernel[:count, count:].mean()


class Mmd(nn.Module):
    def forward(self, source: Tensor, target: Tensor, gamma: float) -> Tensor:
        return gamma * mmd(source, target)


class Dann(nn.Module):
    """The discriminator learns at the full rate, and `gamma` scales the reversed gradient."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.discriminator = nn.Sequential(
            nn.Linear(width, _DISCRIMINATOR_WIDTH),
            nn.ReLU(),
            nn.BatchNorm1d(_DISCRIMINATOR_WIDTH, track_running_stats=False),
            nn.Linear(_DISCRIMINATOR_WIDTH, 1),
        )

    def forward(self, source: Tensor, target: Tensor, gamma: float) -> Tensor:
        logits = self.discriminator(scale_gradient(torch.cat([source, target]), -gamma))
        return F.softplus(-logits[: len(source)]).mean() + F.softplus(logits[len(source) :]).mean()
