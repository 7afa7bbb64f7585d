"""How far one model's answers agree with those of others on the same images."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acclimate.config import Task
from acclimate.data.records import Predictions
from acclimate.evaluation.label_free import best_overlaps
from acclimate.evaluation.overlap import close_pairs

_LOOSE_OVERLAP = 0.3
_RECALLS = np.linspace(0, 1, 101)


def retention(reference: Predictions, found: Predictions, task: Task) -> float | None:
    """The percentage of the reference's answers that are still given. None if it has none.

    A detector need only find something there, since it may have learned better boxes or names. Classes weigh alike.
    """
    if task == "classification" or not len(reference.classes):
        return agreement(reference, found, task)
    is_kept = best_overlaps(reference, found) >= _LOOSE_OVERLAP
    return float(100 * np.mean([is_kept[reference.classes == index].mean() for index in np.unique(reference.classes)]))


def consensus(voters: Sequence[Predictions], found: Predictions, task: Task) -> float | None:
    """The mean agreement with each of several models."""
    votes = [vote for voter in voters if (vote := agreement(voter, found, task)) is not None]
    return float(np.mean(votes)) if votes else None


def agreement(reference: Predictions, found: Predictions, task: Task) -> float | None:
    """The AP50 or top-1 of `found` if the reference were the truth. None if that has no answer."""
    if not len(reference.classes):
        return None
    if task == "classification":
        answers = np.full(len(found), -1)
        answers[found.owners()] = found.classes
        return float(100 * np.mean(answers[reference.owners()] == reference.classes))
    order = np.argsort(-found.scores, kind="stable")
    is_hit, classes = _hits(reference, found)[order], found.classes[order]
    counts = zip(*np.unique(reference.classes, return_counts=True), strict=True)
    return float(100 * np.mean([_average_precision(is_hit[classes == index], count) for index, count in counts]))


def _hits(reference: Predictions, found: Predictions) -> NDArray[np.bool_]:
    """[boxes of `found`], matched as in COCO. Its evaluator would take seconds for all pairs of candidates."""
    is_hit, is_taken = np.zeros(len(found.classes), bool), np.zeros(len(reference.classes), bool)
    for image in range(len(found)):
        ours, theirs, overlaps = close_pairs(found.boxes[found.rows(image)], reference.boxes[reference.rows(image)])
        ours, theirs = ours + found.offsets[image], theirs + reference.offsets[image]
        order = np.lexsort([-overlaps, ours, -found.scores[ours]])
        order = order[found.classes[ours[order]] == reference.classes[theirs[order]]]
        for box, other in zip(ours[order].tolist(), theirs[order].tolist(), strict=True):
            if not (is_hit[box] or is_taken[other]):
                is_hit[box] = is_taken[other] = True
    return is_hit


def _average_precision(is_hit: NDArray[np.bool_], objects: np.int64) -> float:
    """COCO's, of detections from the best score down."""
    hits = is_hit.cumsum()
    precisions = np.append(hits / np.arange(1, len(hits) + 1), 0)
    return float(np.maximum.accumulate(precisions[::-1])[::-1][(hits / objects).searchsorted(_RECALLS)].mean())
