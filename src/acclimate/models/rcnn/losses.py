"""The four supervised and the four soft losses. Each is normalised within an image, then averaged over images."""

from collections.abc import Collection
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from acclimate.config import Distill, LossTerm
from acclimate.models.rcnn.sampling import Matches


@dataclass(frozen=True)
class RcnnOutputs:
    """At S anchors, `objectness` [N, S] and `rpn_deltas` [N, S, 4].

    At R regions, `logits` [N, R, K + 1], with the background last, and `deltas` [N, R, K, 4].
    """

    objectness: Tensor
    rpn_deltas: Tensor
    logits: Tensor
    deltas: Tensor

    def deltas_of(self, classes: Tensor) -> Tensor:
        """[N, R, 4] for classes [N, R]. The background has no deltas, and gets the last class's."""
        return self.deltas.take_along_dim(classes.clamp(max=self.deltas.shape[2] - 1)[..., None, None], 2)[:, :, 0]


def supervised_losses(
    outputs: RcnnOutputs, anchors: Matches, regions: Matches, anchors_per_image: int, terms: Collection[LossTerm]
) -> dict[str, Tensor]:
    losses = {}
    if "objectness" in terms:
        errors = F.binary_cross_entropy_with_logits(outputs.objectness, anchors.positive.float(), reduction="none")
        losses["objectness"] = _sum(errors, anchors.valid).mean() / anchors_per_image
    if "rpn_box" in terms:
        losses["rpn_box"] = _sum(_l1(outputs.rpn_deltas, anchors.deltas), anchors.positive).mean() / anchors_per_image
    if "class" in terms:
        classes = regions.classes.where(regions.positive, outputs.logits.shape[2] - 1)
        errors = -outputs.logits.log_softmax(2).gather(2, classes[..., None])[..., 0]
        losses["class"] = _mean(errors, regions.valid, regions.valid)
    if "roi_box" in terms:
        errors = _l1(outputs.deltas_of(regions.classes), regions.deltas)
        losses["roi_box"] = _mean(errors, regions.positive, regions.valid)
    return losses


def soft_losses(
    student: RcnnOutputs, teacher: RcnnOutputs, anchors: Tensor, regions: Tensor, settings: Distill
) -> dict[str, Tensor]:
    """`anchors` [N, S] and `regions` [N, R] are false on padding. A temperature divides the teacher's logits only."""
    losses = {}
    if "objectness" in settings.soft:
        targets = (teacher.objectness / settings.objectness_temperature).sigmoid()
        errors = F.binary_cross_entropy_with_logits(student.objectness, targets, reduction="none")
        losses["objectness"] = _mean(errors, anchors, anchors)
    if "rpn_box" in settings.soft:
        confident = anchors & (teacher.objectness.sigmoid() >= settings.rpn_box_threshold)
        losses["rpn_box"] = _mean(_l1(student.rpn_deltas, teacher.rpn_deltas), confident, confident) / 4
    if "class" in settings.soft:
        targets = (teacher.logits / settings.class_temperature).softmax(2)
        losses["class"] = _mean(-(targets * student.logits.log_softmax(2)).sum(2), regions, regions)
    if "roi_box" in settings.soft:
        classes = teacher.logits.argmax(2)
        foreground = regions & (classes < teacher.deltas.shape[2])
        losses["roi_box"] = _mean(_l1(student.deltas_of(classes), teacher.deltas_of(classes)), foreground, regions)
    return losses


def _l1(deltas: Tensor, targets: Tensor) -> Tensor:
    return (deltas - targets).abs().sum(2)


def _sum(errors: Tensor, over: Tensor) -> Tensor:
    # A product and not a selection, so that a NaN in the outputs always shows in the loss.
    return (errors * over).sum(1)


def _mean(errors: Tensor, over: Tensor, counted: Tensor) -> Tensor:
    return (_sum(errors, over) / counted.sum(1).clamp(min=1)).mean()
