"""3x3 convolution in float32 on a CPU by Winograd's F(4x4, 3x3), with a quarter of the multiplications.

Each 6x6 input tile and each kernel is transformed, the 36 positions are multiplied as independent matrices, and the
products are transformed into 4x4 output tiles (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks").
The backward pass is the transpose of the same three maps. The result is exact up to rounding.
"""

from functools import lru_cache
from typing import Any, Literal

import torch
from torch import Tensor

from acclimate.models.layers.mixer import RowMixer, as_maps, as_rows

TILE = 4
_POINTS = 6
_POSITIONS = _POINTS**2
# Images are taken together up to this many tiles: enough to fill a matrix product, few enough to stay in the cache.
_TILES_AT_ONCE = 512


def _evaluation(coefficients: int) -> Tensor:
    """[6, coefficients]: evaluates a polynomial at five points and infinity. These round less than 1 and 2 do."""
    points = torch.tensor([0, 0.625, -0.625, 1.5, -1.5], dtype=torch.float64)
    at_infinity = torch.eye(coefficients, dtype=torch.float64)[-1:]
    return torch.cat([torch.linalg.vander(points, N=coefficients), at_infinity])


_INPUT = _evaluation(_POINTS).inverse().T.round(decimals=12).float()
_OUTPUT = _evaluation(TILE).float()
_KERNEL = torch.kron(_evaluation(3), _evaluation(3)).float()


def tile_count(height: int, width: int) -> int:
    return -(-height // TILE) * -(-width // TILE)


def _along_axis(transform: Tensor, extent: int) -> Tensor:
    """[tiles * 6, extent]: the transform, repeated for each tile. Input tiles reach one pixel into their neighbours."""
    tiles, span = -(-extent // TILE), transform.shape[1]
    margin = (span - TILE) // 2
    matrix = torch.zeros(tiles, _POINTS, tiles * TILE + 2 * margin)
    pixels = torch.arange(tiles)[:, None, None] * TILE + torch.arange(span)
    matrix.scatter_(2, pixels.expand(-1, _POINTS, -1), transform.expand(tiles, -1, -1))
    return matrix.flatten(0, 1)[:, margin : margin + extent]


@lru_cache(maxsize=256)
def _mixer(side: Literal["input", "output"], to_tiles: bool, count: int, height: int, width: int) -> RowMixer:
    """Pixels to rows ordered (tile, position), or rows ordered (position, tile) to pixels.

    The orders differ since the first reads each tile while it is in the cache, and the second is what `bmm` writes.
    """
    along_y, along_x = (_along_axis(_INPUT if side == "input" else _OUTPUT, extent) for extent in (height, width))
    y = torch.arange(len(along_y)).view(1, -1, 1, _POINTS, 1)
    x = torch.arange(len(along_x)).view(1, 1, -1, 1, _POINTS)
    origin = torch.arange(count).view(-1, 1, 1, 1, 1) * height * width
    if not to_tiles:
        y, x, origin = (part.permute(3, 4, 0, 1, 2) for part in (y, x, origin))
    mixer = RowMixer.separable(
        along_y, along_x, y=y, x=x, origin=origin, width=torch.tensor(width), table_rows=count * height * width
    )
    return mixer if to_tiles else mixer.transposed


def _to_tiles(side: Literal["input", "output"], maps: Tensor) -> Tensor:
    """[N, C, H, W] to [36, tiles, C]."""
    count, channels, height, width = maps.shape
    return _mixer(side, True, count, height, width)(as_rows(maps)).view(-1, _POSITIONS, channels).transpose(0, 1)


def _to_rows(side: Literal["input", "output"], tiles: Tensor, like: Tensor) -> Tensor:
    """[36, tiles, C] to [N * H * W, C], for the N, H and W of `like`."""
    return _mixer(side, False, len(like), *like.shape[2:])(tiles.flatten(0, 1))


def _groups(maps: Tensor) -> tuple[Tensor, ...]:
    return maps.split(max(1, _TILES_AT_ONCE // tile_count(*maps.shape[2:])))


def _joined(parts: list[Tensor], like: Tensor) -> Tensor:
    return as_maps(parts[0] if len(parts) == 1 else torch.cat(parts), len(like), *like.shape[2:])


class WinogradConvolution(torch.autograd.Function):
    """Stride 1 and padding 1, for maps [N, C, H, W], a weight [K, C, 3, 3] and a bias [K] or None."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        kernels = (_KERNEL @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(_POSITIONS, *weight.shape[:2])
        ctx.save_for_backward(maps, kernels)
        parts = [_to_rows("output", _to_tiles("input", group) @ kernels.mT, group) for group in _groups(maps)]
        output = _joined(parts, maps)
        # Detached so that autograd does not take it for a view, which activations could not change in place.
        return (output if bias is None else output.add_(bias[:, None, None])).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        maps, kernels = ctx.saved_tensors
        needs_maps, _, needs_bias = ctx.needs_input_grad
        parts = []
        of_kernels = torch.empty_like(kernels)
        for number, (group, of_group) in enumerate(zip(_groups(maps), _groups(gradient), strict=True)):
            of_products = _to_tiles("output", of_group)
            of_kernels.baddbmm_(of_products.mT, _to_tiles("input", group), beta=min(number, 1))
            if needs_maps:
                parts.append(_to_rows("input", of_products @ kernels, group))
        of_weight = (_KERNEL.T @ of_kernels.flatten(1)).view(3, 3, *kernels.shape[1:]).permute(2, 3, 0, 1)
        return (
            _joined(parts, maps) if needs_maps else None,
            of_weight.contiguous(memory_format=torch.channels_last),
            as_rows(gradient).sum(0) if needs_bias else None,
        )
