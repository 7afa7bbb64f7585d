"""Which places answer for which box. The rule looks at the boxes alone, never at the predictions."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.config.yolo import ANCHOR_REACH, ANCHORS_PER_CELL
from acclimate.data.batch import Boxes
from acclimate.models.yolo.grid import Grid


@dataclass(frozen=True)
class Assignment:
    """Each of an image's M `labels` has the same C candidates: three cells and all anchors, on each level.

    `places` [N, M, C] are their indices in the `grid`. `shares` [N, M, C] is zero unless a candidate is positive; the
    positives of one image and level share a total of one.
    """

    grid: Grid
    labels: Boxes
    places: Tensor
    shares: Tensor


def assign(grid: Grid, labels: Boxes) -> Assignment:
    """On each level, a box takes the anchors that fit it, in its centre's cell and in the two nearer neighbours.

    A box that no anchor fits takes the closest one, so that it is not learned as background.
    """
    first, last = labels.corners[:, :, None].chunk(2, -1)
    ratios = (last - first)[..., None, :] / grid.anchors
    misfits = ratios.maximum(1 / ratios).amax(-1)
    fits = ((misfits < ANCHOR_REACH) | (misfits == misfits.amin((2, 3), keepdim=True))) & labels.valid[..., None, None]

    centres = (first + last) / (2 * grid.strides[:, None])
    own = centres.floor()
    # A centre in the very middle of its cell has no nearer neighbour along that axis.
    steps = F.pad((centres - own - 0.5).sign().diag_embed(), (0, 0, 1, 0))
    cells = (own[..., None, :] + steps).long()
    exists = ((cells >= 0) & (cells < grid.extents[:, None])).all(-1)
    exists[..., 1:] &= steps[..., 1:, :].any(-1)

    # The axes are image, box, level, cell and anchor.
    positive = exists[..., None] & fits[..., None, :]
    in_level = cells[..., 1] * grid.extents[:, :1] + cells[..., 0]
    first_places = grid.starts[:, None] + ANCHORS_PER_CELL * in_level
    places = (first_places[..., None] + torch.arange(ANCHORS_PER_CELL, device=cells.device)) * positive
    shares = positive / positive.sum((1, 3, 4), keepdim=True).clamp(min=1)
    return Assignment(grid, labels, places.flatten(2), shares.flatten(2))
