"""Layers that take the place of transformers' own, for speed, precision or export. Weights keep their names."""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from acclimate.hardware import without_autocast


class Float32Linear(nn.Module):
    """For layers that give coordinates: bf16 has only 256 steps from the middle of an image to its edge."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        with without_autocast(inputs):
            return nn.functional.linear(inputs.float(), self.weight, self.bias)


class ToFloat32(nn.Module):
    """transformers lays out its anchors and reference points in the type of the feature maps."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.float()


class SinePositions(nn.Module):
    """RT-DETR's and D-FINE's. Their own layer casts the size to `int`, which would fix it in an exported graph."""

    def __init__(self, own: Any) -> None:
        super().__init__()
        self.own = own

    def forward(self, **place: Any) -> Tensor:
        if not torch.compiler.is_exporting():
            return self.own(**place)
        table = import_module(type(self.own).__module__).build_2d_sinusoidal_position_embedding
        return table(**place, embed_dim=self.own.embed_dim, temperature=self.own.temperature)[None]
