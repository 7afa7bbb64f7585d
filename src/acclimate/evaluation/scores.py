"""The scores of either task."""

from acclimate.data.records import LabelledSet, Predictions
from acclimate.evaluation.classification import ClassificationScores, score_classes
from acclimate.evaluation.detection import DetectionScores, score_detections

AnyScores = DetectionScores | ClassificationScores


def score(truth: LabelledSet, found: Predictions, threshold: float | None = None) -> AnyScores:
    """Score predictions on the same images, in the same order. Only boxes have figures at a `threshold`."""
    if len(truth) != len(found):
        raise ValueError(f"Predictions for {len(found)} images cannot be scored on {len(truth)}.")
    return score_detections(truth, found, threshold) if truth.task == "detection" else score_classes(truth, found)


def headline(scores: AnyScores) -> float:
    """AP50 or top-1, in percent."""
    return scores.ap50 if isinstance(scores, DetectionScores) else scores.top1
