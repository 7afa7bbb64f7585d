"""Convolution in float32 on a CPU as one matrix product of patches and kernels.

PyTorch's own kernel reorders the weights on every call, and computes their gradient at about half this speed.
"""

from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.models.layers.mixer import RowMixer, as_maps, as_rows

# From here on the reordering is negligible, and PyTorch's forward kernel is the faster one.
_MANY_PIXELS = 8192


def _along_axis(extent: int, kernel: int, stride: int) -> Tensor:
    """[outputs * kernel, extent]: picks the pixel under each kernel position, or none on the padding."""
    pixels = torch.arange(0, extent, stride)[:, None] + torch.arange(kernel) - kernel // 2
    return (pixels.view(-1, 1) == torch.arange(extent)).float()


@lru_cache(maxsize=256)
def _patch_mixer(count: int, height: int, width: int, kernel: int, stride: int) -> RowMixer | None:
    """Pixels to rows ordered (image, output row, output column, kernel row, kernel column); None if they are equal."""
    if kernel == stride == 1:
        return None
    along_y, along_x = _along_axis(height, kernel, stride), _along_axis(width, kernel, stride)
    return RowMixer.separable(
        along_y,
        along_x,
        y=torch.arange(len(along_y)).view(1, -1, 1, kernel, 1),
        x=torch.arange(len(along_x)).view(1, 1, -1, 1, kernel),
        origin=torch.arange(count).view(-1, 1, 1, 1, 1) * height * width,
        width=torch.tensor(width),
        table_rows=count * height * width,
    )


def _patches(maps: Tensor, mixer: RowMixer | None, kernel: int) -> Tensor:
    """[output pixels, k * k * C]. Cheap to gather and large to keep, so the backward pass gathers them again."""
    return as_rows(maps) if mixer is None else mixer(as_rows(maps)).view(-1, kernel**2 * maps.shape[1])


class PatchProduct(torch.autograd.Function):
    """For maps [N, C, H, W], a weight [K, C, k, k] with k odd and padding k // 2, and a bias [K] or None."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        count, _, height, width = maps.shape
        ctx.mixer = _patch_mixer(count, height, width, weight.shape[2], stride)
        ctx.size, ctx.kernel = (count, height, width), weight.shape[2]
        kernels = as_rows(weight).reshape(len(weight), -1)
        ctx.save_for_backward(maps, kernels)
        if count * height * width >= _MANY_PIXELS:
            return F.conv2d(maps, weight, bias, stride, ctx.kernel // 2)
        rows = F.linear(_patches(maps, ctx.mixer, ctx.kernel), kernels, bias)
        # Detached so that autograd does not take it for a view, which activations could not change in place.
        return as_maps(rows, count, -(-height // stride), -(-width // stride)).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None, None]:
        maps, kernels = ctx.saved_tensors
        needs_maps, _, needs_bias, _ = ctx.needs_input_grad
        of_rows = as_rows(gradient)
        of_maps = None
        if needs_maps:
            of_patches = (of_rows @ kernels).view(len(of_rows) * ctx.kernel**2, -1)
            of_maps = as_maps(ctx.mixer.transposed(of_patches) if ctx.mixer else of_patches, *ctx.size)
        of_weight = as_maps(of_rows.T @ _patches(maps, ctx.mixer, ctx.kernel), len(kernels), ctx.kernel, ctx.kernel)
        return of_maps, of_weight, of_rows.sum(0) if needs_bias else None, None
