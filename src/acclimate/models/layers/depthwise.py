"""Depthwise convolutions that stay in float32 on a CPU."""

import torch
from torch import Tensor, nn

from acclimate.hardware import without_autocast


class DepthwiseConv(nn.Conv2d):
    """In bf16, oneDNN back-propagates one that is strided or wider than 3 x 3 many times slower than in float32."""

    def forward(self, maps: Tensor) -> Tensor:
        if not (maps.is_cpu and torch.is_grad_enabled()):
            return super().forward(maps)
        with without_autocast(maps):
            return super().forward(maps.to(self.weight.dtype)).to(maps.dtype)


def use_float32_depthwise(net: nn.Module) -> None:
    """Replace the plain depthwise convolutions of `net`. The weights and their names stay."""
    for name, conv in list(net.named_modules()):
        if type(conv) is nn.Conv2d and conv.groups == conv.in_channels > 1:
            geometry = ("kernel_size", "stride", "padding", "dilation", "groups", "padding_mode")
            settings = {key: getattr(conv, key) for key in geometry}
            depthwise = DepthwiseConv(conv.in_channels, conv.out_channels, **settings, device="meta")
            depthwise.weight, depthwise.bias = conv.weight, conv.bias
            net.set_submodule(name, depthwise)
