"""Networks with one resolution throughout, such as ViT and DINOv2. They give a single map, at stride 16."""

import re
from typing import Any

import torch.nn.functional as F
from timm.layers import freeze_batch_norm_2d
from torch import Tensor, nn

from acclimate.models.backbones.base import Backbone
from acclimate.models.backbones.pretrained import Weights, create, for_any_size, without_classifier

PLAIN_STRIDE = 16


class BlockBackbone(Backbone):
    """`net` has `blocks`, after an embedding. That counts as stage 1, and each quarter of the blocks as one more."""

    net: Any

    def freeze(self, stages: int) -> None:
        blocks = len(self.net.blocks)
        for name, parameter in self.named_parameters():
            blocks_before = min(blocks, blocks + 1 - self.depth_of(name))
            parameter.requires_grad_(4 * blocks_before > (stages - 1) * blocks)

    def depth_of(self, name: str) -> int:
        if block := re.match(r"net\.blocks\.(\d+)\.", name):
            return len(self.net.blocks) - int(block[1])
        return len(self.net.blocks) + 1 if re.search("embed|token|norm_pre", name) else 0


class PlainBackbone(BlockBackbone):
    """timm's network as it is, with global attention. `weights` is in timm's layout, or None for random."""

    def __init__(self, name: str, weights: Weights | None, whole: Any, frozen_norms: bool, **options: Any) -> None:
        super().__init__()
        self.net = create(name, num_classes=0, **for_any_size(whole) | options)
        if weights is not None:
            self.net.load_state_dict(without_classifier(weights, self.net, name))
        self.net.prune_intermediate_layers(1, prune_norm=False, prune_head=True)
        if frozen_norms:
            freeze_batch_norm_2d(self.net)
        self.channels, self._patch = [self.net.feature_info[-1]["num_chs"]], self.net.feature_info[-1]["reduction"]
        self.require_strides(name, [PLAIN_STRIDE])

    def forward(self, pixels: Tensor) -> list[Tensor]:
        if self._patch != PLAIN_STRIDE:  # DINOv2's patches are 14 px: scale the image so that each covers 16.
            size = [side // PLAIN_STRIDE * self._patch for side in pixels.shape[2:]]
            pixels = F.interpolate(pixels, size, mode="bilinear", antialias=self._patch < PLAIN_STRIDE / 2)
        return self.net.forward_intermediates(pixels, indices=1, norm=True, intermediates_only=True)


def is_plain(net: nn.Module) -> bool:
    levels = getattr(net, "feature_info", [])
    return hasattr(net, "blocks") and isinstance(levels, list) and len({level["reduction"] for level in levels}) == 1
