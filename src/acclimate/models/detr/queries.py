"""What a network's queries predict, and the geometry of their boxes. All of it is in float32."""

from dataclasses import dataclass

import torch
from torch import Tensor

_TINY = 1e-12


@dataclass(frozen=True)
class Queries:
    """`logits` [L, N, Q, C] and `boxes` [L, N, Q, 4] of the L layers that predict. The last layer's are the result.

    A box is a centre and a size, in shares of its own image's width and height; `sizes` [N, 2] is height and width.
    `maps` are the encoder's, finest first.
    """

    logits: Tensor
    boxes: Tensor
    sizes: Tensor
    maps: list[Tensor]


def as_corners(boxes: Tensor) -> Tensor:
    centre, size = boxes.chunk(2, -1)
    return torch.cat([centre - 0.5 * size, centre + 0.5 * size], -1)


def as_centres(corners: Tensor) -> Tensor:
    low, high = corners.chunk(2, -1)
    return torch.cat([0.5 * (low + high), high - low], -1)


def overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of centre-and-size boxes [..., 4] that broadcast against each other."""
    (low, high), (other_low, other_high) = as_corners(first).chunk(2, -1), as_corners(second).chunk(2, -1)
    shared = _area(high.minimum(other_high) - low.maximum(other_low))
    union = _area(first[..., 2:]) + _area(second[..., 2:]) - shared
    hull = _area(high.maximum(other_high) - low.minimum(other_low))
    iou = shared / union.clamp(min=_TINY)
    return iou, iou - (hull - union) / hull.clamp(min=_TINY)


def _area(size: Tensor) -> Tensor:
    # Unlike that of `prod`, this product's gradient does not make the host wait to look for zeros.
    width, height = size.clamp(min=0).unbind(-1)
    return width * height
