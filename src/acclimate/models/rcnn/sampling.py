"""Match anchors and proposals to labels, and sample those that a training pass is scored on."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import box_iou

from acclimate.data.batch import Boxes
from acclimate.data.draws import uniform
from acclimate.models.boxes import pick
from acclimate.models.rcnn.anchors import Anchors, in_anchor_order
from acclimate.models.rcnn.deltas import HEAD_WEIGHTS, RPN_WEIGHTS, encode
from acclimate.models.rcnn.rpn import Proposals

_ANCHOR_NEGATIVE_BELOW, _ANCHOR_POSITIVE_FROM, _REGION_POSITIVE_FROM = 0.3, 0.7, 0.5
_ANCHOR_POSITIVE_SHARE, _REGION_POSITIVE_SHARE = 0.5, 0.25
# Anchors of equal area tie for a box inside them. Under exact equality, rounding would pick some of them at random.
_TIE_TOLERANCE = 1e-4
# Bounds the memory of matching in crowded images. A CPU is fastest when the pairs fit in its cache.
_PAIRS_ON_A_CPU, _PAIRS_AN_IMAGE_ON_A_GPU = 2**21, 2**26


@dataclass(frozen=True)
class Matches:
    """For S sampled places: `valid` (not padding), `positive` and `classes` [N, S], and target `deltas` [N, S, 4].

    Classes and deltas mean something only where `positive` is true.
    """

    valid: Tensor
    positive: Tensor
    classes: Tensor
    deltas: Tensor


def label_anchors(anchors: Anchors, labels: Boxes) -> tuple[Tensor, Tensor]:
    """Which anchors [N, A] are positive, and which negative. The best anchors of a box are positive at any overlap."""
    corners = labels.corners * labels.valid[..., None]
    best = corners.new_zeros(len(corners), len(anchors.boxes))
    best_of_a_box = torch.zeros_like(best, dtype=torch.bool)
    pairs = _PAIRS_ON_A_CPU if corners.is_cpu else _PAIRS_AN_IMAGE_ON_A_GPU * len(corners)
    for some in corners.split(max(1, pairs // best.numel()), dim=1):
        levels = anchors.overlaps(some)
        highest = torch.stack([level.amax((2, 3, 4), keepdim=True) for level in levels]).amax(0)
        tied = (highest * (1 - _TIE_TOLERANCE)).masked_fill(highest == 0, 2)
        best = best.maximum(in_anchor_order([level.amax(1) for level in levels]))
        best_of_a_box |= in_anchor_order([level.sub_(tied).amax(1) for level in levels]) >= 0
    positive = best_of_a_box | (best >= _ANCHOR_POSITIVE_FROM)
    return positive, ~positive & (best < _ANCHOR_NEGATIVE_BELOW)


def label_regions(boxes: Tensor, labels: Boxes) -> Tensor:
    """Which of the boxes [N, P, 4] are positive."""
    return _overlaps(boxes, labels).amax(2) >= _REGION_POSITIVE_FROM


def sample_anchors(anchors: Anchors, labels: Boxes, seeds: Tensor, count: int) -> tuple[Tensor, Matches]:
    """Indices [N, S] of anchors, and their matches."""
    positive, negative = label_anchors(anchors, labels)
    draws = uniform(seeds, "anchors", len(anchors.boxes))
    indices, valid = _balanced(positive, negative, draws, count, _ANCHOR_POSITIVE_SHARE)
    return indices, match(anchors.at(indices), labels, valid, pick(positive, indices) & valid, RPN_WEIGHTS)


def sample_regions(proposals: Proposals, labels: Boxes, seeds: Tensor, count: int) -> tuple[Tensor, Matches]:
    """Boxes [N, R, 4] from among the proposals and the labels themselves, and their matches."""
    boxes, real = torch.cat([proposals.boxes, labels.corners], 1), torch.cat([proposals.valid, labels.valid], 1)
    positive = real & label_regions(boxes, labels)
    # A proposal's draw follows its anchor, not its rank, which a rounding error could change.
    draws = torch.cat(
        [uniform(seeds, "proposals", proposals.anchors), uniform(seeds, "labels", labels.valid.shape[1])], 1
    )
    indices, valid = _balanced(positive, real & ~positive, draws, count, _REGION_POSITIVE_SHARE)
    regions = pick(boxes, indices) * valid[..., None]
    return regions, match(regions, labels, valid, pick(positive, indices) & valid, HEAD_WEIGHTS)


def match(boxes: Tensor, labels: Boxes, valid: Tensor, positive: Tensor, weights: tuple[float, float]) -> Matches:
    """Give each box [N, S, 4] the label that it overlaps most."""
    nearest = _overlaps(boxes.detach(), labels).argmax(2)
    # The logarithm of a padding label's size would send a NaN back to anchors that learn.
    targets = pick(labels.corners, nearest).where(positive[..., None], boxes)
    deltas = encode(targets, boxes, weights).where(positive[..., None], 0)
    return Matches(valid, positive, pick(labels.classes, nearest), deltas)


def _overlaps(boxes: Tensor, labels: Boxes) -> Tensor:
    return box_iou(boxes, labels.corners).where(labels.valid[:, None], -1)


def _balanced(
    positive: Tensor, negative: Tensor, draws: Tensor, count: int, positive_share: float
) -> tuple[Tensor, Tensor]:
    """Random positives up to their share of `count`, then random negatives: indices [N, S], and which are real."""
    available = draws.shape[1]
    best, chosen = draws.where(positive, -1).topk(min(int(count * positive_share), available))
    taken = torch.zeros_like(positive).scatter_(1, chosen, best >= 0)
    priority, indices = (draws + 2).where(taken, draws.where(negative, -1)).topk(min(count, available))
    return indices, priority >= 0
