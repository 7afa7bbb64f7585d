"""The set loss: queries are matched one to one with boxes, in every layer and image at once."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from acclimate.data.batch import Boxes
from acclimate.models.boxes import far_corners
from acclimate.models.detr.queries import Queries, as_centres, overlaps
from acclimate.models.detr.scoring import Scoring, per_box

# Every supported model uses these, both in the matching and in the loss.
_L1_WEIGHT, _GIOU_WEIGHT = 5, 2


@dataclass(frozen=True)
class Assignment:
    """Which queries [L, N, Q] are `matched`, and for those the `classes` and `boxes` (as in `Queries`) to learn."""

    matched: Tensor
    classes: Tensor
    boxes: Tensor


@torch.no_grad()
def assign(queries: Queries, labels: Boxes, scoring: Scoring) -> Assignment:
    """The cheapest matching. Where an image has more boxes than queries, some boxes stay unmatched."""
    boxes = as_centres(labels.corners / far_corners(queries.sizes))
    predicted, wanted = queries.boxes[..., None, :], boxes[:, None]
    classes = labels.classes[:, None].expand(*queries.logits.shape[:3], -1)
    costs = (
        scoring.costs(queries.logits).gather(-1, classes)
        + _L1_WEIGHT * (predicted - wanted).abs().sum(-1)
        - _GIOU_WEIGHT * overlaps(predicted, wanted)[1]
    )
    # A network that has diverged must reach the trainer's guard as a loss, not stop the solver.
    chosen = _solve(costs.nan_to_num(0, 0, 0), labels.valid)
    places = torch.arange(len(boxes), device=boxes.device)[:, None], chosen.clamp(min=0)
    return Assignment(chosen >= 0, labels.classes[places], boxes[places])


def _solve(costs: Tensor, valid: Tensor) -> Tensor:
    """From costs [L, N, Q, M] and the valid boxes [N, M], each query's box [L, N, Q], or -1."""
    from scipy.optimize import linear_sum_assignment

    on_host, of_images = costs.cpu().numpy(), [np.flatnonzero(row) for row in valid.cpu().numpy()]
    chosen = np.full(on_host.shape[:3], -1)
    for layer, image in np.ndindex(*chosen.shape[:2]):
        rows, columns = linear_sum_assignment(on_host[layer, image][:, of_images[image]])
        chosen[layer, image, rows] = of_images[image][columns]
    return torch.from_numpy(chosen).to(costs.device)


def set_losses(queries: Queries, wanted: Assignment, scoring: Scoring, terms: Collection[str]) -> dict[str, Tensor]:
    """Each term is weighted, summed over the layers and averaged over the images."""
    iou, giou = overlaps(queries.boxes, wanted.boxes)
    distance = (queries.boxes - wanted.boxes).abs().sum(-1)
    losses = {
        "class": scoring.loss(queries.logits, wanted.classes, wanted.matched, iou.detach()),
        "box": _L1_WEIGHT * per_box(distance * wanted.matched, wanted.matched),
        "giou": _GIOU_WEIGHT * per_box((1 - giou) * wanted.matched, wanted.matched),
    }
    return {term: loss.sum(0).mean() for term, loss in losses.items() if term in terms}
