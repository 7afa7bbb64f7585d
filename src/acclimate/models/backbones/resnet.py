"""timm's ResNets, with their frozen norms folded into the convolutions."""

from typing import Any

from timm.layers import freeze_batch_norm_2d
from timm.models.resnet import Bottleneck
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from acclimate.config import RcnnSpec
from acclimate.models.backbones.base import Backbone
from acclimate.models.backbones.pretrained import Weights, create, without_classifier
from acclimate.models.layers.folding import fold_norms, open_residual_branches


class FoldedResNet(Backbone):
    """`weights` is a state dict in timm's layout, or None for random. `options` go to timm."""

    def __init__(self, spec: RcnnSpec, weights: Weights | None, **options: Any) -> None:
        super().__init__()
        net = create(spec.backbone, num_classes=0, **options)
        if weights is None:
            open_residual_branches(net)
        else:
            net.load_state_dict(without_classifier(weights, net, spec.backbone))
        if spec.stride_in_1x1:
            _move_strides(net)
        fold_norms(net)
        freeze_batch_norm_2d(net)

        self.checkpointing = spec.checkpointing
        self.channels = [stage["num_chs"] for stage in net.feature_info[1:]][: spec.backbone_stages]
        self.stem = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool)
        self.stages = nn.ModuleList([net.layer1, net.layer2, net.layer3, net.layer4][: spec.backbone_stages])
        for frozen in [self.stem, *self.stages][: spec.frozen_stages]:
            frozen.requires_grad_(False)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = [self.stem(pixels)]
        for stage in self.stages:
            maps.append(checkpoint(stage, maps[-1], use_reentrant=False) if self.checkpointing else stage(maps[-1]))
        return maps[1:]

    def depth_of(self, name: str) -> int:
        return 5 if name.startswith("stem.") else 4 - int(name.split(".")[1])


def _move_strides(net: nn.Module) -> None:
    """The original ResNet, and Detectron2's weights, stride in a block's first convolution and not in its second."""
    for block in net.modules():
        if isinstance(block, Bottleneck):
            block.conv1.stride, block.conv2.stride = block.conv2.stride, block.conv1.stride
