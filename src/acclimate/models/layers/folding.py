"""Preparing another library's network for batch norms that stay frozen."""

from itertools import pairwise
from typing import Any

import torch
from torch import nn

from acclimate.models.layers.conv import FoldedConv


def open_residual_branches(network: nn.Module) -> None:
    """timm starts the last norm of each block at zero, where a frozen one would stay."""
    for weight in (module.state_dict()["weight"] for module in network.modules() if _is_batch_norm(module)):
        if not weight.any():
            weight.fill_(0.25)


def _is_batch_norm(module: nn.Module) -> bool:
    """Every model in transformers has a class of its own for frozen ones."""
    return type(module) is nn.BatchNorm2d or type(module).__name__.endswith("FrozenBatchNorm2d")


@torch.no_grad()
def fold_norms(network: nn.Module) -> None:
    """For networks in which a norm that is declared straight after a convolution also runs straight after it."""
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and _is_batch_norm(norm) and FoldedConv.fits(conv):
                setattr(parent, conv_name, FoldedConv(conv, _as_torch_norm(norm)))
                setattr(parent, norm_name, nn.Identity())


def _as_torch_norm(norm: Any) -> nn.BatchNorm2d:
    if isinstance(norm, nn.BatchNorm2d):
        return norm
    plain = nn.BatchNorm2d(len(norm.weight))  # The frozen ones have its default epsilon.
    plain.load_state_dict(plain.state_dict() | norm.state_dict())
    return plain
