"""The Probabilistic Teacher's losses. Pseudo-boxes are sharpened, and weigh more the lower their entropy is.

They apply at every anchor and proposal that matches a pseudo-box, and nowhere else.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from acclimate.data.batch import Boxes, PerImage
from acclimate.models.boxes import pick
from acclimate.models.rcnn.anchors import Anchors
from acclimate.models.rcnn.deltas import HEAD_WEIGHTS, RPN_WEIGHTS, four_of
from acclimate.models.rcnn.gaussian import GaussianBoxes, GaussianRcnn
from acclimate.models.rcnn.losses import mean_over, sum_over
from acclimate.models.rcnn.pyramid import Pyramid
from acclimate.models.rcnn.sampling import label_anchors, label_regions, match

_TEMPERATURE, _FOCAL_POWER = 0.5, 0.5
# Counts of places are rounded up, so that the kernels see few different shapes.
_PLACES_MULTIPLE = 32
# Of one image. A small box ties for hundreds of anchors, and each anchor holds a patch of the pyramid.
_ANCHORS_AT_ONCE = 2048


@dataclass(frozen=True)
class _Lessons(PerImage):
    """What each of M boxes teaches: `probabilities` [N, M, K + 1] and `log_variances` [N, M, 4], both sharpened,
    with their `class_weights` [N, M] and `box_weights` [N, M, 4].
    """

    probabilities: Tensor
    log_variances: Tensor
    class_weights: Tensor
    box_weights: Tensor

    @classmethod
    def of(cls, found: GaussianBoxes) -> Self:
        entropy = torch.special.entr(found.logits.softmax(2)).sum(2)
        return cls(
            (found.logits / _TEMPERATURE).softmax(2),
            found.log_variances + math.log(_TEMPERATURE),
            (1 - entropy / math.log(found.logits.shape[2])).clamp(min=0) ** _FOCAL_POWER,
            (-found.log_variances / math.log(2 * math.pi * math.e)) ** _FOCAL_POWER,  # 1 - ln(2πe·v) / ln(2πe)
        )

    @property
    def top_classes(self) -> Tensor:
        return self.probabilities.argmax(2)

    @property
    def foreground(self) -> Tensor:
        return self.top_classes < self.probabilities.shape[2] - 1

    def box_errors(self, means: Tensor, log_variances: Tensor, targets: Tensor) -> Tensor:
        """[N, M]: the weighted KL divergence of the student's Gaussians from these, summed over the coordinates."""
        spread = (self.log_variances.exp() + (means - targets) ** 2) * (-log_variances).exp()
        return (self.box_weights * 0.5 * (log_variances - self.log_variances - 1 + spread)).sum(2)


def anchor_losses(student: GaussianRcnn, features: Pyramid, found: GaussianBoxes) -> dict[str, Tensor]:
    anchors = student.anchors(features)
    indices, valid = _all_of(label_anchors(anchors, found)[0])
    lessons, targets = _matched(anchors.at(indices), valid, found, RPN_WEIGHTS)
    logits, deltas = _rpn_in_parts(student, features, anchors, indices)
    means, log_variances = deltas.chunk(2, 2)
    errors = F.binary_cross_entropy_with_logits(logits, 1 - lessons.probabilities[..., -1], reduction="none")
    sums = {
        "objectness": sum_over(lessons.class_weights * errors, valid),
        "rpn_box": sum_over(lessons.box_errors(means, log_variances, targets), valid & lessons.foreground),
    }
    return {term: total.mean() / student.spec.sampled_anchors for term, total in sums.items()}


def region_losses(student: GaussianRcnn, features: Pyramid, found: GaussianBoxes) -> dict[str, Tensor]:
    spec = student.spec
    proposals = student.rpn.propose(features, student.anchors(features), spec.train_candidates, spec.proposals)
    indices, valid = _all_of(proposals.valid & label_regions(proposals.boxes, found))
    boxes = pick(proposals.boxes, indices) * valid[..., None]
    lessons, targets = _matched(boxes, valid, found, HEAD_WEIGHTS)
    vectors = student.head.embed(student.regions(features, boxes).pool(features))
    logits, deltas = student.head(vectors)
    means, log_variances = (four_of(x, lessons.top_classes) for x in (deltas, student.head_variances(vectors)))
    errors, foreground = -(lessons.probabilities * logits.log_softmax(2)).sum(2), valid & lessons.foreground
    return {
        "class": mean_over(lessons.class_weights * errors, valid, valid),
        "roi_box": mean_over(lessons.box_errors(means, log_variances, targets), foreground, foreground) / 4,
    }


def _all_of(chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The indices [N, S] at which `chosen` [N, A] is true, and which are real. The host waits for their number."""
    most = _PLACES_MULTIPLE * (int(chosen.sum(1).max()) // _PLACES_MULTIPLE + 1)
    real, indices = chosen.float().topk(min(most, chosen.shape[1]))
    return indices, real.bool()


def _matched(
    boxes: Tensor, valid: Tensor, found: GaussianBoxes, weights: tuple[float, float]
) -> tuple[_Lessons, Tensor]:
    """For boxes [N, S, 4], the lessons of the pseudo-boxes that they overlap most, and the deltas to those."""
    numbers = torch.arange(found.valid.shape[1], device=valid.device).expand_as(found.valid)
    matches = match(boxes, Boxes(found.corners, numbers, found.valid), valid, valid, weights)
    return _Lessons.of(found).map(lambda values: pick(values, matches.classes)), matches.deltas


def _rpn_in_parts(student: GaussianRcnn, features: Pyramid, anchors: Anchors, indices: Tensor) -> tuple[Tensor, Tensor]:
    """`rpn.at` in bounded memory: all parts but the first are computed again in the backward pass."""
    first, *others = indices.split(_ANCHORS_AT_ONCE, dim=1)
    parts = [student.rpn.at(features, anchors, first)]
    parts += [checkpoint(student.rpn.at, features, anchors, some, use_reentrant=False) for some in others]
    logits, deltas = (torch.cat(part, 1) for part in zip(*parts, strict=True))
    return logits, deltas
