"""Layers that take the place of transformers' own, for speed or for precision. Weights keep their names."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from acclimate.models.layers.conv import FoldedConv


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


def is_batch_norm(module: nn.Module) -> bool:
    """Every model in transformers has a class of its own for frozen ones."""
    return type(module) is nn.BatchNorm2d or type(module).__name__.endswith("FrozenBatchNorm2d")


@torch.no_grad()
def fold_norms(network: nn.Module) -> None:
    """For networks in which a norm that is declared straight after a convolution also runs straight after it."""
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and is_batch_norm(norm) and FoldedConv.fits(conv):
                setattr(parent, conv_name, FoldedConv(conv, _as_torch_norm(norm)))
                setattr(parent, norm_name, nn.Identity())


def _as_torch_norm(norm: Any) -> nn.BatchNorm2d:
    if isinstance(norm, nn.BatchNorm2d):
        return norm
    plain = nn.BatchNorm2d(len(norm.weight))  # The frozen ones have its default epsilon.
    plain.load_state_dict(plain.state_dict() | norm.state_dict())
    return plain
