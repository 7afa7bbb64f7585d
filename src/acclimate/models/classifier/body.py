"""A timm network up to its pooled feature."""

import inspect
from functools import cache
from typing import Any

import torch
from timm.models import ResNet
from torch import Tensor, nn

from acclimate.config import ClassifierSpec
from acclimate.errors import InputError
from acclimate.models.backbones.pretrained import create, for_any_size, outline

_STAGES = ("layer1", "layer2", "layer3", "layer4")


@cache
def _size_options(name: str) -> dict[str, bool]:
    """For timm, such that a transformer takes images of any size."""
    net = outline(name)
    pads = "dynamic_img_pad" in inspect.signature(type(net)).parameters
    return for_any_size(net) | ({"dynamic_img_pad": True} if pads else {})


def plain_network(spec: ClassifierSpec) -> Any:
    """As timm builds it, without its classifier and before any pruning."""
    return create(spec.backbone, num_classes=0, **_size_options(spec.backbone) | spec.backbone_options)


def takes_size(spec: ClassifierSpec, side: int) -> bool:
    return _takes_size(spec.model_dump_json(include={"backbone", "backbone_options"}), side)


@cache
def _takes_size(spec: str, side: int) -> bool:
    with torch.device("meta"):
        net = plain_network(ClassifierSpec.model_validate_json(spec)).eval()
        try:
            net(torch.zeros(1, 3, side, side))
        except AssertionError, RuntimeError, ValueError:
            return False
    return True


class Body(nn.Module):
    """Pixels to the pooled feature [N, D], and for a ResNet the map of each stage before its last activation."""

    def __init__(self, net: Any, name: str) -> None:
        super().__init__()
        self.net, self.name = net, name
        self.width: int = getattr(net, "head_hidden_size", None) or net.num_features
        # Each stage's last activation moves out of its block, so that its input can be seen.
        self.activations = nn.ModuleList()
        for block in self._last_blocks():
            last = "act3" if hasattr(block, "act3") else "act2"
            self.activations.append(getattr(block, last))
            setattr(block, last, nn.Identity())

    def _last_blocks(self) -> list[Any]:
        blocks = [getattr(self.net, stage)[-1] for stage in _STAGES] if type(self.net) is ResNet else []
        return blocks if all(type(block).__module__ == ResNet.__module__ for block in blocks) else []

    def last_norms(self) -> list[nn.BatchNorm2d]:
        """Of each stage."""
        norms = [getattr(block, "bn3", block.bn2) for block in self._last_blocks()]
        if not norms or not all(isinstance(norm, nn.BatchNorm2d) for norm in norms):
            raise InputError(f"kd.loss=overhaul is for ResNets with batch norms, and {self.name} is none. Try rkd.")
        return norms

    def forward(self, pixels: Tensor, with_stages: bool = False) -> tuple[Tensor, list[Tensor]]:
        net, stages = self.net, []
        if not self.activations:
            return net(pixels), []
        maps = net.maxpool(net.act1(net.bn1(net.conv1(pixels))))
        for stage, activation in zip(_STAGES, self.activations, strict=True):
            maps = getattr(net, stage)(maps)
            if with_stages:
                stages.append(maps.clone())  # The activation works in place.
            maps = activation(maps)
        return net.forward_head(maps), stages
