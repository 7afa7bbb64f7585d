"""Scores that need no labels: predictions are scored against other predictions on the same images."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acclimate.config import Task
from acclimate.data.records import LabelledSet, Predictions, group_by_image, in_classes_of
from acclimate.evaluation.detection import match_detections, score_detections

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
    kept = found.scores >= thresholds[found.classes]
    offsets = group_by_image(found.owners()[kept], len(found))[1]
    return Predictions(
        found.images, found.categories, offsets, found.boxes[kept], found.classes[kept], found.scores[kept]
    )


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
