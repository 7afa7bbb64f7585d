"""3x3 convolution in float32 on a CPU by Winograd's F(4x4, 3x3), with a quarter of the multiplications.

Each 6x6 input tile and each kernel is transformed, the 36 positions are multiplied as independent matrices, and the
products are transformed into 4x4 output tiles (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks").
The backward pass is the transpose of the same three maps. The result is exact up to rounding.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import torch
from torch import Tensor

from acclimate.models.layers.mixer import RowMixer, as_maps, as_rows

TILE = 4
_POINTS = 6
_POSITIONS = _POINTS**2
# Enough to fill a matrix product, and few enough to stay in the cache.
_TILES_AT_ONCE = 512

Side = Literal["input", "output"]


def _evaluation(coefficients: int) -> Tensor:
    """[6, coefficients]: evaluates a polynomial at five points and infinity. These round less than 1 and 2 do."""
    points = torch.tensor([0, 0.625, -0.625, 1.5, -1.5], dtype=torch.float64)
    at_infinity = torch.eye(coefficients, dtype=torch.float64)[-1:]
    return torch.cat([torch.linalg.vander(points, N=coefficients), at_infinity])


_INPUT = _evaluation(_POINTS).inverse().T.round(decimals=12).float()
_OUTPUT = _evaluation(TILE).float()
_KERNEL = _evaluation(3).float()


def tile_count(height: int, width: int) -> int:
    return -(-height // TILE) * -(-width // TILE)


@dataclass(frozen=True)
class _Part:
    """Whole images, or a strip of one, whose tiles also read `above` and `below` it: 0 or 1 rows each."""

    count: int
    height: int
    width: int
    above: int = 0
    below: int = 0


def _parts(count: int, height: int, width: int) -> Iterator[tuple[_Part, slice, slice]]:
    """Each part, with its input's and its output's rows among the N * H * W of the batch."""
    images = max(1, _TILES_AT_ONCE // tile_count(height, width))
    strips = -(-tile_count(height, width) // _TILES_AT_ONCE)
    rows = TILE * -(-height // (TILE * strips))
    for image in range(0, count, images):
        for top in range(0, height, rows):
            part = _Part(
                min(images, count - image), min(rows, height - top), width, int(top > 0), int(top + rows < height)
            )
            start = (image * height + top) * width
            stop = start + part.count * part.height * width
            yield part, slice(start - part.above * width, stop + part.below * width), slice(start, stop)


def _along_axis(transform: Tensor, extent: int, before: int = 0, after: int = 0) -> Tensor:
    """[tiles * 6, before + extent + after]: the transform for each tile. Input tiles reach one pixel further out."""
    tiles, span = -(-extent // TILE), transform.shape[1]
    margin = (span - TILE) // 2
    matrix = torch.zeros(tiles, _POINTS, tiles * TILE + 2 * margin)
    pixels = torch.arange(tiles)[:, None, None] * TILE + torch.arange(span)
    matrix.scatter_(2, pixels.expand(-1, _POINTS, -1), transform.expand(tiles, -1, -1))
    return matrix.flatten(0, 1)[:, max(0, margin - before) : margin + extent + after]


def _tile_mixer(along_y: Tensor, along_x: Tensor, count: int, to_tiles: bool) -> RowMixer:
    """Pixels to rows ordered (tile, position), or rows ordered (position, tile) to pixels.

    The orders differ since the first reads each tile while it is in the cache, and the second is what `bmm` writes.
    """
    height, width = along_y.shape[1], along_x.shape[1]
    y = torch.arange(len(along_y)).view(1, -1, 1, _POINTS, 1)
    x = torch.arange(len(along_x)).view(1, 1, -1, 1, _POINTS)
    origin = torch.arange(count).view(-1, 1, 1, 1, 1) * height * width
    if not to_tiles:
        y, x, origin = (index.permute(3, 4, 0, 1, 2) for index in (y, x, origin))
    mixer = RowMixer.separable(
        along_y, along_x, y=y, x=x, origin=origin, width=torch.tensor(width), table_rows=count * height * width
    )
    return mixer if to_tiles else mixer.transposed


@lru_cache(maxsize=256)
def _map_mixer(side: Side, to_tiles: bool, part: _Part) -> RowMixer:
    transform, reach = (_INPUT, (part.above, part.below)) if side == "input" else (_OUTPUT, (0, 0))
    along_y, along_x = _along_axis(transform, part.height, *reach), _along_axis(transform, part.width)
    return _tile_mixer(along_y, along_x, part.count, to_tiles)


def _to_tiles(side: Side, rows: Tensor, part: _Part) -> Tensor:
    """[pixels, C] to [36, tiles, C]."""
    return _map_mixer(side, True, part)(rows).view(-1, _POSITIONS, rows.shape[1]).transpose(0, 1)


def _to_rows(side: Side, tiles: Tensor, part: _Part) -> Tensor:
    """[36, tiles, C] to [pixels, C]."""
    return _map_mixer(side, False, part)(tiles.flatten(0, 1))


@lru_cache(maxsize=32)
def _kernel_mixer(count: int, to_tiles: bool) -> RowMixer:
    """Each of `count` kernels is a 3x3 image of one tile."""
    return _tile_mixer(_KERNEL, _KERNEL, count, to_tiles)


def _kernels(weight: Tensor) -> Tensor:
    """[K, C, 3, 3] to [36, K, C]."""
    return _kernel_mixer(len(weight), True)(as_rows(weight)).view(len(weight), _POSITIONS, -1).transpose(0, 1)


class WinogradConvolution(torch.autograd.Function):
    """Stride 1 and padding 1, for maps [N, C, H, W], a weight [K, C, 3, 3] and a bias [K] or None."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.size = len(maps), *maps.shape[2:]
        rows = as_rows(maps)
        kernels = _kernels(weight)
        ctx.save_for_backward(rows, weight)
        output = rows.new_empty(len(rows), len(weight))
        for part, read, written in _parts(*ctx.size):
            products = _to_tiles("input", rows[read], part) @ kernels.mT
            torch.add(_to_rows("output", products, part), 0 if bias is None else bias, out=output[written])
        # Detached so that autograd does not take it for a view, which activations could not change in place.
        return as_maps(output, *ctx.size).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        rows, weight = ctx.saved_tensors
        kernels = _kernels(weight)
        needs_maps, _, needs_bias = ctx.needs_input_grad
        of_output, of_rows, of_kernels = as_rows(gradient), torch.zeros_like(rows), rows.new_empty(kernels.shape)
        for number, (part, read, written) in enumerate(_parts(*ctx.size)):
            of_products = _to_tiles("output", of_output[written], part)
            of_kernels.baddbmm_(of_products.mT, _to_tiles("input", rows[read], part), beta=min(number, 1))
            if needs_maps:
                of_rows[read].add_(_to_rows("input", of_products @ kernels, part))
        return (
            as_maps(of_rows, *ctx.size) if needs_maps else None,
            as_maps(_kernel_mixer(len(weight), False)(of_kernels.flatten(0, 1)), len(weight), 3, 3),
            of_output.sum(0) if needs_bias else None,
        )
