"""COCO average precision, the figures at one score threshold, and the choice of that threshold."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acclimate.data.records import LabelledSet, Predictions
from acclimate.errors import InputError
from acclimate.evaluation.coco import match_detections, precision_curves
from acclimate.options import DEFAULT_THRESHOLD

_COCO_MAX_DETECTIONS = 100


@dataclass(frozen=True)
class ClassScores:
    """One class, in percent. Without true boxes it has no AP, and is left out of the mean.

    `precision` is its curve at IoU 0.5: from 0 to 1, at 101 recalls from 0 to 1.
    """

    ap50: float | None
    ap: float | None
    boxes: int
    precision: tuple[float, ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True)
class DetectionScores:
    """Scores in percent. `ap` is COCO's mean over IoU 0.5 to 0.95.

    The other figures are there only with a threshold, and pool all labelled classes. Precision, recall and F1 are at
    IoU 0.5. `count_error` is in objects: how far an image's number of boxes is from the true one, on average.
    """

    ap50: float
    ap: float
    per_class: dict[str, ClassScores]
    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    count_error: float | None = None

    def as_dict(self) -> dict[str, Any]:
        per_class = {name: {"ap50": of.ap50, "ap": of.ap, "boxes": of.boxes} for name, of in self.per_class.items()}
        return {key: value for key, value in vars(self).items() if value is not None} | {"per_class": per_class}

    def text(self) -> str:
        def row(name: str, ap50: float | None, ap: float | None, boxes: int) -> str:
            scores = "".join(f"{'-' if score is None else f'{score:.1f}':>7}" for score in (ap50, ap))
            return f"{scores}{boxes:>9,}  {name}"

        lines = [f"{'AP50':>7}{'AP':>7}{'boxes':>9}  class"]
        lines += [row(name, of.ap50, of.ap, of.boxes) for name, of in self.per_class.items()]
        lines.append(row("(all)", self.ap50, self.ap, sum(of.boxes for of in self.per_class.values())))
        if self.threshold is not None:
            figures = f"precision {self.precision:.1f}, recall {self.recall:.1f}, F1 {self.f1:.1f}"
            lines.append(f"At score {self.threshold:g}: {figures}, count error {self.count_error:.2f} an image")
        return "\n".join(lines)


class ThresholdFigures(NamedTuple):
    """Those of `DetectionScores` that take a threshold."""

    precision: float
    recall: float
    f1: float
    count_error: float


def score_detections(truth: LabelledSet, found: Predictions, threshold: float | None = None) -> DetectionScores:
    """Score predictions on the same images, in the same order. Classes are matched by name.

    Detections of a class that the labels do not declare are left out. The threshold never changes AP.
    """
    true_boxes = truth.boxes_per_class()
    if not true_boxes.any():
        raise InputError("The labels hold no box to score against. Pass labels with at least one object.")

    curves = precision_curves(truth, found, _cap_for(truth))
    per_class = dict.fromkeys(truth.class_names(), ClassScores(None, None, 0))
    for index, curve in curves.items():
        per_class[truth.categories[index].name] = ClassScores(
            *_average_precisions(curve), int(true_boxes[index]), tuple(curve[0].tolist())
        )
    ap50, ap = _average_precisions(np.mean(list(curves.values()), 0))
    if threshold is None:
        return DetectionScores(ap50, ap, per_class)
    return DetectionScores(ap50, ap, per_class, threshold, *figures_at(truth, found, threshold))


def ap50_alone(truth: LabelledSet, found: Predictions) -> float:
    """That of `score_detections`, without the work for the other IoU limits."""
    return float(100 * np.mean(list(precision_curves(truth, found, _cap_for(truth), [0.5]).values())))


def _cap_for(truth: LabelledSet) -> int | None:
    """In crowded images, COCO's cap would count objects as missed that no detector is allowed to report."""
    return _COCO_MAX_DETECTIONS if _objects_by_image(truth).max() <= _COCO_MAX_DETECTIONS else None


def figures_at(truth: LabelledSet, found: Predictions, threshold: float) -> ThresholdFigures:
    is_hit, is_counted = match_detections(truth, found, threshold)
    true_counts, counts = _objects_by_image(truth), np.bincount(found.owners()[is_counted], minlength=len(truth))
    hits, reported, objects = int(is_hit.sum()), int(counts.sum()), int(true_counts.sum())
    precision, recall, f1 = 100 * hits / max(reported, 1), 100 * hits / objects, 200 * hits / (reported + objects)
    return ThresholdFigures(precision, recall, f1, float(np.abs(counts - true_counts).mean()))


def _objects_by_image(truth: LabelledSet) -> NDArray[np.int64]:
    return np.bincount(truth.owners()[~truth.ignored], minlength=len(truth))


def _average_precisions(curves: NDArray[np.float64]) -> tuple[float, float]:
    """AP50 and AP in percent, from the precision at [IoU limits, recalls]."""
    return float(100 * curves[0].mean()), float(100 * curves.mean())


def best_threshold(truth: LabelledSet, found: Predictions) -> float:
    """The score threshold with the best F1, for unthresholded detections. Without a single hit it is 0.5.

    F1 is constant between two neighbouring scores. Of the best such stretches this is the middle of the widest.
    """
    is_hit, is_counted = match_detections(truth, found)
    if not is_hit.any():
        return DEFAULT_THRESHOLD
    order = np.argsort(-found.scores[is_counted])
    scores = found.scores[is_counted][order]
    f1 = is_hit[is_counted][order].cumsum() / (np.arange(1, len(order) + 1) + truth.boxes_per_class().sum())
    widths = scores - np.append(scores[1:], 0)
    f1[widths == 0] = 0  # No threshold parts equal scores.
    best = np.argmax(np.where(f1 == f1.max(), widths, -1))
    middle, width = float(scores[best] - widths[best] / 2), widths[best]
    return next((short for digits in range(2, 9) if abs((short := round(middle, digits)) - middle) < width / 4), middle)
