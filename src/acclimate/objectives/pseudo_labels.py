"""Which boxes a student is taught on the target."""

from dataclasses import replace

import torch
from torch import Tensor
from torchvision.ops import box_iou

from acclimate.config import Distill
from acclimate.data.batch import Boxes, ScoredBoxes
from acclimate.hardware import constants

_SAME_OBJECT_OVERLAP = 0.5


def pseudo_labels(found: ScoredBoxes, settings: Distill, outside: Boxes | None = None) -> Boxes:
    """The teacher's boxes that reach their threshold. Another model's come first, and replace those they overlap."""
    valid = found.valid & (found.scores >= _thresholds(settings, found))
    if settings.class_thresholds:  # Under a low one, an object would also be taught as its second-best class.
        is_better = valid[:, None] & (found.scores[:, None] > found.scores[..., None])
        is_named = (is_better & (box_iou(found.corners, found.corners) >= _SAME_OBJECT_OVERLAP)).any(2)
        valid = valid & ~(is_named & (found.scores < settings.threshold))
    if outside is None:
        return replace(found, valid=valid)
    overlaps = box_iou(found.corners, outside.corners).where(outside.valid[:, None], 0)
    valid = torch.cat([outside.valid, valid & (overlaps.amax(2) < _SAME_OBJECT_OVERLAP)], 1)
    order = valid.byte().argsort(dim=1, descending=True, stable=True)  # A classifier reads only the first.
    corners, classes = torch.cat([outside.corners, found.corners], 1), torch.cat([outside.classes, found.classes], 1)
    return Boxes(corners.take_along_dim(order[..., None], 1), classes.gather(1, order), valid.gather(1, order))


def _thresholds(settings: Distill, found: ScoredBoxes) -> Tensor | float:
    if not settings.class_thresholds:
        return settings.threshold
    return constants(settings.class_thresholds, found.scores.device)[found.classes]
