"""timm backbones, prepared for detection: frozen norms, frozen early stages, maps at strides 4 to 32."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import timm
import torch
from timm.layers import freeze_batch_norm_2d
from timm.models.resnet import Bottleneck, ResNet
from torch import Tensor, nn

from acclimate.config import RcnnSpec
from acclimate.errors import InputError
from acclimate.models.layers.conv import FoldedConv


class Backbone(nn.Module):
    """`weights` is a state dict in timm's layout, or None for random."""

    def __init__(self, spec: RcnnSpec, weights: Mapping[str, Tensor] | None) -> None:
        super().__init__()
        name = spec.backbone
        architecture = name.split(".")[0]
        if not timm.is_model(architecture):
            raise InputError(f"detector.backbone: timm has no model '{name}'. Try one such as resnet34.tv_in1k.")
        net: Any = timm.create_model(architecture, num_classes=0)
        if not issubclass(type(net), ResNet):
            raise InputError(f"detector.backbone: '{name}' is not of timm's ResNet family. Try resnet34.tv_in1k.")
        if weights is None:
            _open_residual_branches(net)
        else:
            _load(net, weights, name)
        if spec.stride_in_1x1:
            _move_strides(net)
        _fold_norms(net)
        freeze_batch_norm_2d(net)

        self.channels = [stage["num_chs"] for stage in net.feature_info[1:]][: spec.backbone_stages]
        self.stem = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool)
        self.stages = nn.ModuleList([net.layer1, net.layer2, net.layer3, net.layer4][: spec.backbone_stages])
        for frozen in [self.stem, *self.stages][: spec.frozen_stages]:
            frozen.requires_grad_(False)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Normalised [N, 3, H, W] to a map [N, C, H / stride, W / stride] for each stage, from stride 4."""
        maps = [self.stem(pixels)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


def imagenet_weights(name: str) -> dict[str, Tensor]:
    """From the Hugging Face cache, or downloaded into it."""
    try:
        return timm.create_model(name, pretrained=True, num_classes=0).state_dict()
    except Exception as error:  # The hub's client raises errors of several libraries, with no common base.
        raise InputError(
            f"Could not get the ImageNet weights of '{name}': {error}\nCheck the name and the network, or download "
            f"model.safetensors from huggingface.co/timm/{name} elsewhere and pass it with --weights FILE."
        ) from error


def _load(net: nn.Module, weights: Mapping[str, Tensor], name: str) -> None:
    try:
        net.load_state_dict({key: value for key, value in weights.items() if not key.startswith("fc.")})
    except RuntimeError as error:
        raise InputError(f"--weights: the file does not hold the weights of timm's {name}.") from error


def _open_residual_branches(net: nn.Module) -> None:
    """timm starts the last norm of each block at zero, where a frozen one would stay."""
    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d) and not module.weight.any():
            nn.init.constant_(module.weight, 0.25)


def _move_strides(net: nn.Module) -> None:
    """The original ResNet, and Detectron2's weights, stride in a block's first convolution and not in its second."""
    for block in net.modules():
        if isinstance(block, Bottleneck):
            block.conv1.stride, block.conv2.stride = block.conv2.stride, block.conv1.stride


@torch.no_grad()
def _fold_norms(net: nn.Module) -> None:
    """In timm's ResNets, a norm that is declared straight after a convolution also runs straight after it."""
    for parent in list(net.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d and FoldedConv.fits(conv):
                setattr(parent, conv_name, FoldedConv(conv, norm))
                setattr(parent, norm_name, nn.Identity())
