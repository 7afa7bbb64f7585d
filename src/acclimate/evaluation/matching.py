"""Which detection hits which object, by COCO's rules, at a cost that grows with the boxes and not with the classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acclimate.data.records import LabelledSet, Predictions, in_classes_of
from acclimate.evaluation.overlap import iou

_PAIRS_AT_A_TIME = 2**16
_ROUNDING_PIXELS = 1e-3

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Matches:
    """`is_hit` and `is_counted` are [IoU limits, detections]. One that counts and is no hit is a false alarm.

    Those on an ignored region, or of a class that the labels do not declare, do not count. `classes` [detections] index
    the labels' categories, or are -1. `ranks` count the better detections of the same class in the same image.
    """

    is_hit: NDArray[np.bool_]
    is_counted: NDArray[np.bool_]
    classes: Rows
    ranks: Rows


def match(truth: LabelledSet, found: Predictions, limits: Sequence[float] = (0.5,)) -> Matches:
    """Best first, each detection takes the free object of its class that it overlaps most, if the IoU reaches a limit.

    So leaving out the weaker detections changes nothing for the others. No limit may be below 0.5.
    """
    classes = in_classes_of(found, truth)
    # Boxes meet only within a group, which is one class in one image.
    groups = np.where(classes < 0, -1, found.owners() * len(truth.categories) + classes)
    order = np.lexsort((-found.scores, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])

    detections, objects, overlaps = _close_pairs(truth, found, groups)
    by_priority = np.lexsort((-objects, -overlaps, detections, ranks[detections]))
    detections, objects, overlaps = detections[by_priority], objects[by_priority], overlaps[by_priority]
    is_hit, is_excused = np.zeros((2, len(limits), len(classes)), bool)
    for row, limit in enumerate(limits):
        is_close, on_region = overlaps >= limit, truth.ignored[objects]
        is_hit[row, _first_come(detections[is_close & ~on_region], objects[is_close & ~on_region])] = True
        is_excused[row, detections[is_close & on_region]] = True
    return Matches(is_hit, is_hit | (~is_excused & (classes >= 0)), classes, ranks)


def _close_pairs(truth: LabelledSet, found: Predictions, groups: Rows) -> tuple[Rows, Rows, NDArray[np.float64]]:
    """The detection, the object and the IoU of each pair in one group that overlaps by a half or more.

    Such a detection has its centre inside the object. So each object is compared only with a run of the detections,
    once they are sorted by group and then from left to right. That is how NumPy sorts complex numbers.
    """
    centres = groups + 0.5j * (found.boxes[:, 0] + found.boxes[:, 2])
    order = np.argsort(centres)
    true_groups = truth.owners() * len(truth.categories) + truth.classes
    starts = centres[order].searchsorted(true_groups + 1j * (truth.boxes[:, 0] - _ROUNDING_PIXELS))
    ends = centres[order].searchsorted(true_groups + 1j * (truth.boxes[:, 2] + _ROUNDING_PIXELS))
    lengths = (ends - starts).clip(0)
    pairs_before = lengths.cumsum() - lengths
    parts = []
    for some in np.split(np.arange(len(lengths)), 1 + np.flatnonzero(np.diff(pairs_before // _PAIRS_AT_A_TIME))):
        objects = some.repeat(lengths[some])
        detections = order[starts[objects] + np.arange(len(objects)) - objects.searchsorted(objects)]
        overlaps = iou(found.boxes[detections], truth.boxes[objects], truth.ignored[objects])
        parts.append([column[overlaps >= 0.5] for column in (detections, objects, overlaps)])
    detections, objects, overlaps = map(np.concatenate, zip(*parts, strict=True))
    return detections, objects, overlaps


def _first_come(detections: Rows, objects: Rows) -> list[int]:
    """The detections that get an object, if the pairs are served in this order. A detection's pairs lie together."""
    taken_by: dict[int, int] = {}
    served = None
    for detection, wanted in zip(detections.tolist(), objects.tolist(), strict=True):
        if detection != served and wanted not in taken_by:
            taken_by[wanted] = served = detection
    return list(taken_by.values())
