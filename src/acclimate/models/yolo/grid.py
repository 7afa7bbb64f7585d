"""The places at which YOLOv5 predicts, and the decoding of its logits into boxes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from acclimate.config.yolo import ANCHORS_PER_CELL, STRIDES, Anchors
from acclimate.data.batch import ScoredBoxes
from acclimate.hardware import sent
from acclimate.models.boxes import clip, has_area, pick
from acclimate.models.exportable import cached_by_size, highest
from acclimate.models.suppression import scored_boxes, suppress

_BALANCE = (4.0, 1.0, 0.4)
# An object is predicted at up to 27 places, and `max_detections` is at least twice the objects in an image.
_CANDIDATES_PER_DETECTION = 14


@dataclass(frozen=True)
class Grid:
    """A place is one anchor in one cell. Places are in the order level, row, column, anchor.

    For each of the L levels: `strides` [L], `extents` [L, 2] in columns and rows, its first place in `starts` [L], and
    `anchors` [L, A, 2] in pixels. For each of the P places: `priors` [P, 5], the pixel x and y of its cell's top left
    corner, its anchor's width and height, and its stride; and `weights` [P], its share in the objectness loss.
    """

    strides: Tensor
    extents: Tensor
    starts: Tensor
    anchors: Tensor
    priors: Tensor
    weights: Tensor


@cached_by_size
@torch.inference_mode(False)  # Training may reuse a grid that prediction made.
def grid_for(height: int, width: int, anchors: Anchors, device: torch.device) -> Grid:
    """For a canvas whose sides are multiples of the largest stride."""
    strides, sizes = torch.tensor(STRIDES), torch.tensor(anchors, dtype=torch.float32).view(-1, ANCHORS_PER_CELL, 2)
    levels = []
    for stride, of_level in zip(STRIDES, sizes, strict=True):
        ranges = torch.arange(0, height, stride), torch.arange(0, width, stride), torch.arange(ANCHORS_PER_CELL)
        y, x, anchor = torch.cartesian_prod(*ranges).unbind(1)
        levels.append(torch.column_stack([x.float(), y.float(), of_level[anchor], torch.full(x.shape, float(stride))]))
    counts = torch.tensor([len(level) for level in levels])
    extents, starts = torch.tensor([width, height]) // strides[:, None], counts.cumsum(0) - counts
    weights = (torch.tensor(_BALANCE) / counts).repeat_interleave(counts)
    return Grid(*(sent(part, device) for part in (strides, extents, starts, sizes, torch.cat(levels), weights)))


def decode(logits: Tensor, priors: Tensor) -> Tensor:
    """Box logits [..., 4] and their places' priors [..., 5] to (x1, y1, x2, y2) in pixels."""
    doubled = 2 * logits.sigmoid()
    centre = (doubled[..., :2] - 0.5) * priors[..., 4:] + priors[..., :2]
    half_size = 0.5 * doubled[..., 2:].square() * priors[..., 2:4]
    return torch.cat([centre - half_size, centre + half_size], -1)


def detections(logits: Tensor, grid: Grid, sizes: Tensor, threshold: float, overlap: float, most: int) -> ScoredBoxes:
    """The best `most` pairs of a place and a class that score above `threshold` and survive suppression."""
    class_count = logits.shape[2] - 5
    on_image = (grid.priors[:, :2] < sizes.flip(1)[:, None]).all(2, keepdim=True)
    probabilities = logits[..., 5:].sigmoid() if class_count > 1 else 1  # A single class has no loss to train it.
    scores = (logits[..., 4:5].sigmoid() * on_image * probabilities).flatten(1)
    scores, pairs = highest(scores, _CANDIDATES_PER_DETECTION * most, in_order=False)
    places, classes = pairs // class_count, pairs % class_count
    boxes = clip(decode(pick(logits[..., :4], places), grid.priors[places]), sizes)
    kept, valid = suppress(boxes, scores, classes, (scores > threshold) & has_area(boxes), overlap, most)
    return scored_boxes(boxes, classes, scores, kept, valid)
