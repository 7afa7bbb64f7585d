"""Layers that take the place of transformers' own, for speed or for precision. Weights keep their names."""

import torch
from torch import Tensor, nn


class Float32Linear(nn.Module):
    """For layers that give coordinates: bf16 has only 256 steps from the middle of an image to its edge."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            return nn.functional.linear(inputs.float(), self.weight, self.bias)


class ToFloat32(nn.Module):
    """transformers lays out its anchors and reference points in the type of the feature maps."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.float()
