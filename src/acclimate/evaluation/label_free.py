"""What judging without target labels rests on: how sure a model is, how its boxes overlap, and how alike sets are."""

import numpy as np
from numpy.typing import NDArray

from acclimate.data.records import BoxSet, LabelledSet, Predictions, group_by_image, in_classes_of
from acclimate.evaluation.coco import match_detections
from acclimate.evaluation.overlap import iou

_FEWEST_HITS = 5


def confidence_levels(truth: LabelledSet, found: Predictions) -> NDArray[np.float64]:
    """[classes of `found`]: the upper quartile of the scores of a model's right answers, or 1 if it has too few.

    Families differ in how high their scores go, and so do classes. A class with few hits takes the level of all.
    """
    if truth.task == "detection":
        is_hit = match_detections(truth, found)[0]
    else:
        is_hit = in_classes_of(truth, found)[found.owners()] == found.classes

    def level(among: NDArray[np.bool_], otherwise: float) -> float:
        return float(np.percentile(found.scores[among], 75)) if among.sum() >= _FEWEST_HITS else otherwise

    overall = level(is_hit, 1)
    return np.array([level(is_hit & (found.classes == index), overall) for index in range(len(found.categories))])


def above(found: Predictions, thresholds: NDArray[np.float64]) -> Predictions:
    """Those that reach the threshold [classes] of their class."""
    return subset(found, found.scores >= thresholds[found.classes])


def subset(found: Predictions, kept: NDArray[np.bool_]) -> Predictions:
    offsets = group_by_image(found.owners()[kept], len(found))[1]
    return Predictions(
        found.images, found.categories, offsets, found.boxes[kept], found.classes[kept], found.scores[kept]
    )


def best_overlaps(boxes: BoxSet, others: BoxSet, among: NDArray[np.bool_] | bool = True) -> NDArray[np.float64]:
    """For each box, its highest IoU with one of the `others` in the same image, of those that `among` marks."""
    theirs = others.boxes * np.reshape(among, (-1, 1))
    overlaps = (iou(boxes.boxes[boxes.rows(image), None], theirs[others.rows(image)]) for image in range(len(boxes)))
    return np.concatenate([of_image.max(1, initial=0) for of_image in overlaps])


def separability(first: NDArray[np.floating], second: NDArray[np.floating]) -> float:
    """Of points [N, D] of two sets, the share whose nearest neighbour is of their own. For like sets, about a half."""
    points = np.concatenate([first, second]).astype(np.float64)
    points = (points - points.mean(0)) / points.std(0).clip(1e-6)
    distances = np.square(points).sum(1) - 2 * points @ points.T  # Each row lacks a constant.
    np.fill_diagonal(distances, np.inf)
    is_first = np.arange(len(points)) < len(first)
    return float(np.mean(is_first[distances.argmin(1)] == is_first))
