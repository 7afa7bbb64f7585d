"""Convolution layers that take the fastest exact route for their device and shape."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.models.layers.patch_product import PatchProduct
from acclimate.models.layers.winograd import WinogradConvolution, tile_count

# The matrix routes rest on the x86 kernels of `embedding_bag`.
_X86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
_FEWEST_CHANNELS = 32
# Transforming the kernels costs the same for any number of tiles, so it needs enough of them to pay.
_CHANNELS_PER_TILE = 16


def in_float32_on_x86(values: Tensor) -> bool:
    return _X86 and values.is_cpu and values.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def suits_winograd(maps: Tensor, weight: Tensor, stride: int) -> bool:
    count, channels, height, width = maps.shape
    most_channels = count * tile_count(height, width) * _CHANNELS_PER_TILE
    return (weight.shape[2], stride) == (3, 1) and _FEWEST_CHANNELS <= channels <= most_channels


def convolve(maps: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """A dense convolution with an odd square kernel k and padding k // 2."""
    if torch.compiler.is_exporting() or not (in_float32_on_x86(maps) and maps.shape[1] >= _FEWEST_CHANNELS):
        return F.conv2d(maps, weight, bias, stride, weight.shape[2] // 2)
    if suits_winograd(maps, weight, stride):
        return WinogradConvolution.apply(maps, weight, bias)
    return PatchProduct.apply(maps, weight, bias, stride)


class Conv(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, kernel: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2, bias=bias)

    def forward(self, maps: Tensor) -> Tensor:
        return convolve(maps, self.weight, self.bias, 1)


class FoldedConv(nn.Module):
    """A convolution and the frozen batch norm after it, as one operation. Only the convolution's weight trains."""

    scale: Tensor
    shift: Tensor

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        assert norm.running_mean is not None and norm.running_var is not None
        self.weight, self.stride = conv.weight, conv.stride[0]
        scale = norm.weight.detach() * (norm.running_var + norm.eps).rsqrt()
        self.register_buffer("scale", scale)
        self.register_buffer("shift", norm.bias.detach() - norm.running_mean * scale)

    @staticmethod
    def fits(conv: nn.Conv2d) -> bool:
        kernel, stride = conv.kernel_size[0], conv.stride[0]
        geometry = (conv.kernel_size, conv.stride, conv.padding, conv.dilation)
        plain = geometry == ((kernel, kernel), (stride, stride), (kernel // 2, kernel // 2), (1, 1))
        return plain and kernel % 2 == 1 and conv.groups == 1 and conv.bias is None

    def forward(self, maps: Tensor) -> Tensor:
        output_pixels = maps.numel() // maps.shape[1] // self.stride**2
        if maps.is_cpu and not torch.compiler.is_exporting() and output_pixels < self.weight[0].numel():
            # In the last stages the output is smaller than the weight, and so is cheaper to scale.
            output = convolve(maps, self.weight, None, self.stride)
            return torch.addcmul(self.shift[:, None, None], output, self.scale[:, None, None]).to(output.dtype)
        return convolve(maps, self.weight * self.scale[:, None, None, None], self.shift, self.stride)
