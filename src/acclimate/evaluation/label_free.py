"""Scores that need no labels: predictions are scored against other predictions on the same images."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acclimate.config import Task
from acclimate.data.records import BoxSet, LabelledSet, Predictions, group_by_image, in_classes_of
from acclimate.evaluation.coco import match_detections
from acclimate.evaluation.detection import score_detections
from acclimate.evaluation.overlap import iou

_FEWEST_HITS = 5
_LOOSE_OVERLAP = 0.3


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


def retention(reference: Predictions, found: Predictions, task: Task) -> float | None:
    """The percentage of the reference's answers that are still given. None if it has none.

    A detector need only find something there, since it may have learned better boxes or names. Classes weigh alike.
    """
    if task == "classification" or not len(reference.classes):
        return agreement(reference, found, task)
    is_kept = best_overlaps(reference, found) >= _LOOSE_OVERLAP
    return float(100 * np.mean([is_kept[reference.classes == index].mean() for index in np.unique(reference.classes)]))


def agreement(reference: Predictions, found: Predictions, task: Task) -> float | None:
    """The AP50 or top-1 of `found` if the reference were the truth. None if that has no answer."""
    if not len(reference.classes):
        return None
    if task == "classification":
        answers = np.full(len(found), -1)
        answers[found.owners()] = found.classes
        return float(100 * np.mean(answers[reference.owners()] == reference.classes))
    columns = reference.offsets, reference.boxes, reference.classes, np.zeros(len(reference.classes), bool)
    return score_detections(LabelledSet(reference.images, reference.categories, *columns), found).ap50


def consensus(voters: Sequence[Predictions], found: Predictions, task: Task) -> float | None:
    """The mean agreement with each of several models."""
    votes = [vote for voter in voters if (vote := agreement(voter, found, task)) is not None]
    return float(np.mean(votes)) if votes else None


def separability(first: NDArray[np.floating], second: NDArray[np.floating]) -> float:
    """Of points [N, D] of two sets, the share whose nearest neighbour is of their own. For like sets, about a half."""
    points = np.concatenate([first, second]).astype(np.float64)
    points = (points - points.mean(0)) / points.std(0).clip(1e-6)
    distances = np.square(points).sum(1) - 2 * points @ points.T  # Each row lacks a constant.
    np.fill_diagonal(distances, np.inf)
    is_first = np.arange(len(points)) < len(first)
    return float(np.mean(is_first[distances.argmin(1)] == is_first))
