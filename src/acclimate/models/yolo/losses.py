"""The three supervised and the two soft losses. Each is normalised within an image, then averaged over images.

All take the head's logits [N, places, 5 + K].
"""

import math
from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.config import Distill, LossTerm
from acclimate.models.boxes import pick
from acclimate.models.yolo.assigner import Assignment
from acclimate.models.yolo.grid import decode

_CLASS_GAIN, _BOX_GAIN = 0.3, 0.05
_TINY = 1e-7


def supervised_losses(
    logits: Tensor, assignment: Assignment, terms: Collection[LossTerm], objectness_gain: float
) -> dict[str, Tensor]:
    candidates, labels = _at_candidates(logits, assignment), assignment.labels
    boxes = decode(candidates[..., :4], assignment.grid.priors[assignment.places])
    overlaps = complete_iou(boxes, labels.corners[:, :, None])
    losses = {}
    if "objectness" in terms:
        # Where boxes share a place, the best overlap counts. The zeros also clamp it from below.
        qualities = (overlaps.detach() * (assignment.shares > 0)).flatten(1)
        targets = torch.zeros_like(logits[..., 4]).scatter_reduce_(1, assignment.places.flatten(1), qualities, "amax")
        losses["objectness"] = objectness_gain * _objectness(logits, targets, assignment)
    if "class" in terms:
        class_logits = candidates[..., 5:]
        is_true = labels.classes[..., None, None] == torch.arange(class_logits.shape[3], device=logits.device)
        errors = F.binary_cross_entropy_with_logits(
            class_logits, is_true.float().expand_as(class_logits), reduction="none"
        )
        losses["class"] = _CLASS_GAIN * (class_logits.shape[3] > 1) * _over_positives(errors.mean(3), assignment)
    if "box" in terms:
        losses["box"] = _BOX_GAIN * _over_positives(1 - overlaps, assignment)
    return losses


def soft_losses(
    student: Tensor, teacher: Tensor, assignment: Assignment, settings: Distill, objectness_gain: float
) -> dict[str, Tensor]:
    """Objectness at every place, and classes at the positives. A temperature divides the teacher's logits only."""
    losses = {}
    if "objectness" in settings.soft:
        targets = (teacher[..., 4] / settings.objectness_temperature).sigmoid()
        losses["objectness"] = objectness_gain * _objectness(student, targets, assignment)
    if "class" in settings.soft:
        targets = (_at_candidates(teacher[..., 5:], assignment) / settings.class_temperature).softmax(3)
        errors = -(targets * _at_candidates(student[..., 5:], assignment).log_softmax(3)).sum(3)
        losses["class"] = _CLASS_GAIN * _over_positives(errors, assignment)
    return losses


def complete_iou(first: Tensor, second: Tensor) -> Tensor:
    """CIoU of boxes [..., 4] that broadcast. Unlike torchvision's, it is finite for the empty boxes of padding."""
    (start, end), (other_start, other_end) = first.chunk(2, -1), second.chunk(2, -1)
    width, height = (end - start).unbind(-1)
    other_width, other_height = (other_end - other_start).unbind(-1)
    shared_width, shared_height = (end.minimum(other_end) - start.maximum(other_start)).clamp(min=0).unbind(-1)
    shared = shared_width * shared_height
    iou = shared / (width * height + other_width * other_height - shared + _TINY)
    distance = (start + end - other_start - other_end).square().sum(-1) / 4
    diagonal = (end.maximum(other_end) - start.minimum(other_start)).square().sum(-1)
    angle = (width / (height + _TINY)).atan() - (other_width / (other_height + _TINY)).atan()
    aspect = (2 / math.pi * angle).square()
    return iou - distance / (diagonal + _TINY) - aspect * (aspect / (1 - iou + aspect + _TINY)).detach()


def _at_candidates(logits: Tensor, assignment: Assignment) -> Tensor:
    return pick(logits, assignment.places.flatten(1)).unflatten(1, assignment.places.shape[1:])


def _objectness(logits: Tensor, targets: Tensor, assignment: Assignment) -> Tensor:
    errors = F.binary_cross_entropy_with_logits(logits[..., 4], targets, reduction="none")
    return (errors * assignment.grid.weights).sum(1).mean()


def _over_positives(errors: Tensor, assignment: Assignment) -> Tensor:
    return (errors * assignment.shares).sum((1, 2)).mean()
