"""The first layer of every detector."""

import torch
from torch import Tensor, nn

from acclimate.config import Spec


class Normalise(nn.Module):
    """The statistics are stored in the spec, and so not among the weights."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(spec.pixel_mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(spec.pixel_std).view(3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor, inside: Tensor) -> Tensor:
        """[N, 3, H, W] from 0 to 255, to float32 that is zero where `inside` [N, 1, H, W] is false."""
        return (pixels - self.mean).div_(self.std).mul_(inside)
