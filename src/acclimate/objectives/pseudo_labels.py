"""Which boxes a student is taught on the target."""

from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor
from torchvision.ops import box_iou

from acclimate.config import Distill
from acclimate.data.batch import Boxes, ScoredBoxes

_SAME_OBJECT_OVERLAP = 0.4


def pseudo_labels(found: ScoredBoxes, settings: Distill, outside: Boxes | None = None) -> Boxes:
    """The teacher's boxes that reach their threshold. Another model's come first, and replace those they overlap."""
    valid = found.valid & (found.scores >= _thresholds(settings, found))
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
    return _on_device(settings.class_thresholds, found.scores.device)[found.classes]


@lru_cache
def _on_device(values: tuple[float, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, device=device)
