"""The four supervised and the four soft losses. Each is normalised within an image, then averaged over images."""

from collections.abc import Collection
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from acclimate.config import Distill, LossTerm
from acclimate.models.rcnn.deltas import four_of
from acclimate.models.rcnn.sampling import Matches


@dataclass(frozen=True)
class RcnnOutputs:
    """At S anchors, `objectness` [N, S] and `rpn_deltas` [N, S, 4].

    At R regions, `logits` [N, R, K + 1], with the background last, and `deltas` [N, R, K, 4], from `vectors`.
    """

    objectness: Tensor
    rpn_deltas: Tensor
    logits: Tensor
    deltas: Tensor
    vectors: Tensor

    def deltas_of(self, classes: Tensor) -> Tensor:
        """[N, R, 4] for classes [N, R]."""
        return four_of(self.deltas, classes)

    def anchor_errors(self, anchors: Matches) -> Tensor:
        """[N, S]: the supervised box loss of each anchor."""
        return _l1(self.rpn_deltas, anchors.deltas)

    def region_errors(self, regions: Matches) -> Tensor:
        """[N, R]: the supervised box loss of each region."""
        return _l1(self.deltas_of(regions.classes), regions.deltas)


def supervised_losses(
    outputs: RcnnOutputs, anchors: Matches, regions: Matches, anchors_per_image: int, terms: Collection[LossTerm]
) -> dict[str, Tensor]:
    losses = {}
    if "objectness" in terms:
        errors = F.binary_cross_entropy_with_logits(outputs.objectness, anchors.positive.float(), reduction="none")
        losses["objectness"] = sum_over(errors, anchors.valid).mean() / anchors_per_image
    if "rpn_box" in terms:
        losses["rpn_box"] = sum_over(outputs.anchor_errors(anchors), anchors.positive).mean() / anchors_per_image
    if "class" in terms:
        losses["class"] = class_loss(outputs.logits, regions)
    if "roi_box" in terms:
        losses["roi_box"] = mean_over(outputs.region_errors(regions), regions.positive, regions.valid)
    return losses


def class_loss(logits: Tensor, regions: Matches, by_confidence: bool = False) -> Tensor:
    """The confidence keeps its gradient, as in MIC's released code."""
    classes = regions.classes.where(regions.positive, logits.shape[2] - 1)
    errors = -logits.log_softmax(2).gather(2, classes[..., None])[..., 0]
    return mean_over(errors * logits.softmax(2).amax(2) if by_confidence else errors, regions.valid, regions.valid)


def soft_losses(
    student: RcnnOutputs, teacher: RcnnOutputs, anchors: Tensor, regions: Tensor, settings: Distill
) -> dict[str, Tensor]:
    """`anchors` [N, S] and `regions` [N, R] are false on padding. A temperature divides the teacher's logits only."""
    losses = {}
    if "objectness" in settings.soft:
        targets = (teacher.objectness / settings.objectness_temperature).sigmoid()
        errors = F.binary_cross_entropy_with_logits(student.objectness, targets, reduction="none")
        losses["objectness"] = mean_over(errors, anchors, anchors)
    if "rpn_box" in settings.soft:
        confident = anchors & (teacher.objectness.sigmoid() >= settings.rpn_box_threshold)
        losses["rpn_box"] = mean_over(_l1(student.rpn_deltas, teacher.rpn_deltas), confident, confident) / 4
    if "class" in settings.soft:
        targets = (teacher.logits / settings.class_temperature).softmax(2)
        losses["class"] = mean_over(-(targets * student.logits.log_softmax(2)).sum(2), regions, regions)
    if "roi_box" in settings.soft:
        classes = teacher.logits.argmax(2)
        foreground = regions & (classes < teacher.deltas.shape[2])
        losses["roi_box"] = mean_over(_l1(student.deltas_of(classes), teacher.deltas_of(classes)), foreground, regions)
    return losses


def _l1(deltas: Tensor, targets: Tensor) -> Tensor:
    return (deltas - targets).abs().sum(2)


def sum_over(errors: Tensor, over: Tensor) -> Tensor:
    # A product and not a selection, so that a NaN in the outputs always shows in the loss.
    return (errors * over).sum(1)


def mean_over(errors: Tensor, over: Tensor, counted: Tensor) -> Tensor:
    return (sum_over(errors, over) / counted.sum(1).clamp(min=1)).mean()
