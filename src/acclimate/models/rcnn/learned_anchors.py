"""Anchors whose shapes are trained, through the RPN's regression targets."""

from dataclasses import replace

import torch
from torch import nn

from acclimate.models.rcnn.anchors import Anchors
from acclimate.models.rcnn.pyramid import LEVEL_STRIDES, Shapes

# As a share of the anchor's side. Two opposite edges together leave a tenth of it.
_FURTHEST_INWARDS = 0.45


class LearnedAnchors(nn.Module):
    """`offsets` [levels, ratios, 4] is how far each corner has moved from the spec's anchor, in pixels."""

    def __init__(self, ratios: int) -> None:
        super().__init__()
        self.offsets = nn.Parameter(torch.zeros(len(LEVEL_STRIDES), ratios, 4))

    def forward(self, anchors: Anchors, shapes: Shapes) -> Anchors:
        """The moved anchors. Their `boxes` have a gradient; their `spans`, which only matching uses, have none."""
        levels = anchors.boxes.view(-1, anchors.per_cell, 4).split([height * width for height, width in shapes])
        first = torch.stack([level[0] for level in levels])
        limit = _FURTHEST_INWARDS * (first[..., 2:] - first[..., :2])
        offsets = torch.cat([self.offsets[..., :2].minimum(limit), self.offsets[..., 2:].maximum(-limit)], -1)
        boxes = torch.cat([level + offset for level, offset in zip(levels, offsets, strict=True)]).view(-1, 4)
        by_edge = offsets.detach().mT[..., None]
        spans = [(ys + edges[1::2], xs + edges[::2]) for (ys, xs), edges in zip(anchors.spans, by_edge, strict=True)]
        return replace(anchors, boxes=boxes, spans=spans)
