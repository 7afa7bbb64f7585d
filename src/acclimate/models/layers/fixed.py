"""Layers for weights that no longer change: norms folded in once, and the fastest forward pass with no backward one."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from acclimate.models.layers.conv import Conv, FoldedConv, convolve, in_float32_on_x86, suits_winograd

# PyTorch leaves float32 products to MKL, which uses AVX-512 only on Intel's processors. oneDNN uses it on all.
_PREFERS_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()
_LARGE_WEIGHT = 2**16


class FixedConv(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, stride: int) -> None:
        super().__init__()
        self.kernels, self.shift, self.stride = weight, bias, stride

    def forward(self, maps: Tensor) -> Tensor:
        if _PREFERS_ONEDNN and in_float32_on_x86(maps) and not suits_winograd(maps, self.kernels, self.stride):
            padding, strides = [self.kernels.shape[2] // 2] * 2, [self.stride] * 2
            return torch.mkldnn_convolution(maps, self.kernels, self.shift, padding, strides, (1, 1), 1)
        return convolve(maps, self.kernels, self.shift, self.stride)


class FixedLinear(nn.Linear):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear.in_features, linear.out_features, device="meta")
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        if not in_float32_on_x86(inputs):
            return super().forward(inputs)
        # As a 1x1 convolution of one column of pixels, channels last.
        column = inputs.reshape(1, -1, 1, inputs.shape[-1]).permute(0, 3, 1, 2)
        kernels = self.weight[:, None, None].permute(0, 3, 1, 2)
        outputs = torch.mkldnn_convolution(column, kernels, self.bias, (0, 0), (1, 1), (1, 1), 1)
        return outputs.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)


@torch.no_grad()
def fixed[Network: nn.Module](network: Network, dtype: torch.dtype) -> Network:
    """A twin that predicts in `dtype` on the same device. The network stays as it is, and shares its other weights."""
    twin = deepcopy(network, {id(tensor): tensor for tensor in (*network.parameters(), *network.buffers())})
    for name, layer in list(twin.named_modules()):
        if isinstance(layer, FoldedConv):
            weight = layer.weight * layer.scale[:, None, None, None]
            twin.set_submodule(name, FixedConv(weight.to(dtype), layer.shift.to(dtype), layer.stride))
        elif dtype == torch.float32 and _PREFERS_ONEDNN:
            if type(layer) is Conv:
                twin.set_submodule(name, FixedConv(layer.weight, layer.bias, 1))
            elif type(layer) is nn.Linear and layer.weight.numel() >= _LARGE_WEIGHT:
                twin.set_submodule(name, FixedLinear(layer))
    return twin
