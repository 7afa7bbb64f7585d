"""How far one model's answers agree with those of others on the same images."""

from collections.abc import Sequence

import numpy as np

from acclimate.config import Task
from acclimate.data.records import LabelledSet, Predictions
from acclimate.evaluation.detection import ap50_alone
from acclimate.evaluation.label_free import best_overlaps

_LOOSE_OVERLAP = 0.3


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
    columns = reference.offsets, reference.boxes, reference.classes, np.zeros(len(reference.classes), bool)
    return ap50_alone(LabelledSet(reference.images, reference.categories, *columns), found)
