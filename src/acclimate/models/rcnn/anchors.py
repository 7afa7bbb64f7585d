"""Anchors, in the one order that everything uses: level, row, column, ratio."""

from dataclasses import dataclass

import torch
from torch import Tensor

from acclimate.hardware import sent
from acclimate.models.exportable import cached_by_size
from acclimate.models.rcnn.pyramid import LEVEL_STRIDES, Shapes, cells_before


@dataclass(frozen=True)
class Anchors:
    """`boxes` [A, 4], and the same by axis: for each level, y1 and y2 as [2, ratios, H], x1 and x2 as [2, ratios, W].

    `levels` [levels, 3] holds each level's cells before it, height and width.
    """

    boxes: Tensor
    spans: list[tuple[Tensor, Tensor]]
    levels: Tensor
    per_cell: int

    def at(self, indices: Tensor) -> Tensor:
        """The boxes [N, S, 4] of anchors [N, S]."""
        # Unlike that of indexing, this gradient adds up in the same order with any number of threads.
        return self.boxes.index_select(0, indices.flatten()).view(*indices.shape, 4)

    def overlaps(self, boxes: Tensor) -> list[Tensor]:
        """IoU with boxes [N, M, 4], as [N, M, ratios, H, W] a level. An intersection is a row's times a column's."""
        x1, y1, x2, y2 = boxes[..., None, None].unbind(2)
        areas = ((x2 - x1) * (y2 - y1))[..., None]
        result = []
        for (top, bottom), (left, right) in self.spans:
            heights = (bottom.minimum(y2) - top.maximum(y1)).clamp_(min=0)
            widths = (right.minimum(x2) - left.maximum(x1)).clamp_(min=0)
            shared = heights[..., None] * widths[..., None, :]
            anchor_areas = (bottom - top)[..., None] * (right - left)[:, None]
            result.append(shared.div_((areas + anchor_areas).sub_(shared)))
        return result

    def neighbourhoods(self, indices: Tensor, radius: int) -> tuple[Tensor, Tensor]:
        """For anchors [N, S], the rows [N, S, side * side] of `Pyramid.table` around each, and which are on the map."""
        cell = indices // self.per_cell
        level = (cell[..., None] >= self.levels[1:, 0]).sum(-1)
        before, height, width = self.levels[level][..., None].unbind(2)
        side = 2 * radius + 1
        within, around = cell[..., None] - before, torch.arange(side * side, device=indices.device)
        row, column = within // width + around // side - radius, within % width + around % side - radius
        on_map = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        image = torch.arange(len(indices), device=indices.device)[:, None, None]
        return (before * len(indices) + (image * height + row) * width + column) * on_map, on_map


def in_anchor_order(levels: list[Tensor]) -> Tensor:
    """[..., ratios, H, W] for each level, as [..., A]."""
    return torch.cat([level.movedim(-3, -1).flatten(-3) for level in levels], -1)


@cached_by_size
def anchors_for(
    shapes: Shapes, smallest: float, ratios: tuple[float, ...], device: torch.device, as_torchvision: bool = False
) -> Anchors:
    """One size a level, doubling from `smallest`. A ratio is height / width. Cell (0, 0) is centred on pixel (0, 0)."""
    root_ratios = torch.tensor(ratios, dtype=torch.float64).sqrt()
    sides = torch.tensor([-0.5, 0.5], dtype=torch.float64)[:, None, None]
    spans, boxes = [], []
    for level, ((height, width), stride) in enumerate(zip(shapes, LEVEL_STRIDES, strict=True)):
        size = smallest * 2**level
        down, across = (sides * size * root_ratios).float(), (sides * size / root_ratios).float()
        y_stride = x_stride = stride
        if as_torchvision:  # It works the strides out from the canvas, which p6 may not divide.
            down, across = down.round(), across.round()
            y_stride, x_stride = LEVEL_STRIDES[0] * shapes[0][0] // height, LEVEL_STRIDES[0] * shapes[0][1] // width
        ys, xs = torch.arange(height)[:, None] * y_stride + down, torch.arange(width)[:, None] * x_stride + across
        corners = torch.broadcast_tensors(xs[0], ys[0, :, None], xs[1], ys[1, :, None])
        boxes.append(torch.stack(corners, -1).view(-1, 4))
        spans.append((sent(ys.mT.contiguous(), device), sent(xs.mT.contiguous(), device)))
    levels = [(before, *shape) for before, shape in zip(cells_before(shapes), shapes, strict=False)]
    return Anchors(sent(torch.cat(boxes), device), spans, sent(torch.tensor(levels), device), len(ratios))
