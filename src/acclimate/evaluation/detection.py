"""COCO average precision, the figures at one score threshold, and the choice of that threshold."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray

from acclimate.data.geometry import corner_and_size
from acclimate.data.records import BoxSet, LabelledSet, Predictions, in_classes_of
from acclimate.errors import InputError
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


def score_detections(truth: LabelledSet, found: Predictions, threshold: float | None = None) -> DetectionScores:
    """Score predictions on the same images, in the same order. Classes are matched by name.

    Detections of a class that the labels do not declare are left out. The threshold never changes AP.
    """
    if len(truth) != len(found):
        raise ValueError(f"Predictions for {len(found)} images cannot be scored on {len(truth)}.")
    true_boxes = truth.boxes_per_class()
    if not true_boxes.any():
        raise InputError("The labels hold no box to score against. Pass labels with at least one object.")
    names, classes = truth.class_names(), in_classes_of(found, truth)

    # COCO's cap on detections would count objects as missed that no detector is allowed to report.
    true_counts = np.bincount(truth.owners()[~truth.ignored], minlength=len(truth))
    result = _evaluate(truth, found, classes, classes >= 0, capped=true_counts.max() <= _COCO_MAX_DETECTIONS)
    class_ap = 100 * result["precision"][:, :, :, 0, 0].mean(axis=1)  # [IoU thresholds, classes]
    curves = result["precision"][0, :, :, 0, 0].T.tolist()
    per_class = {
        name: ClassScores(float(ap[0]), float(ap.mean()), boxes, tuple(curve)) if boxes else ClassScores(None, None, 0)
        for name, ap, boxes, curve in zip(names, class_ap.T, true_boxes.tolist(), curves, strict=True)
    }
    ap50, ap = float(class_ap[0, true_boxes > 0].mean()), float(class_ap[:, true_boxes > 0].mean())
    if threshold is None:
        return DetectionScores(ap50, ap, per_class)

    is_hit, is_counted = match_detections(truth, found, threshold)
    hits, reported, objects = int(is_hit.sum()), int(is_counted.sum()), int(true_boxes.sum())
    precision, recall, f1 = 100 * hits / max(reported, 1), 100 * hits / objects, 200 * hits / (reported + objects)
    count_error = float(np.abs(np.bincount(found.owners()[is_counted], minlength=len(truth)) - true_counts).mean())
    return DetectionScores(ap50, ap, per_class, threshold, precision, recall, f1, count_error)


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


def match_detections(
    truth: LabelledSet, found: Predictions, threshold: float = 0
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which detections [boxes] hit an object at IoU 0.5, and which count, as hits or as false alarms.

    Those below the threshold, on an ignored region or of a class that the labels do not declare do not count.
    """
    classes = in_classes_of(found, truth)
    is_counted = (classes >= 0) & (found.scores >= threshold)
    matched = _evaluate(truth, found, classes, is_counted, capped=False, ious=[0.5])["matched"]
    detections, objects = np.array([pair.split("_") for pair in matched], np.int64).reshape(-1, 2).T - 1
    rows = np.flatnonzero(is_counted)[detections]
    is_hit = np.zeros_like(is_counted)
    is_hit[rows] = is_counted[rows] = ~truth.ignored[objects]
    return is_hit, is_counted


def _evaluate(
    truth: LabelledSet,
    found: Predictions,
    classes: NDArray[np.int64],
    kept: NDArray[np.bool_],
    *,
    capped: bool,
    ious: list[float] | None = None,
) -> dict[str, Any]:
    """Run the COCO evaluator on the kept detections, whose `classes` index the truth's categories."""
    # The evaluator casts ids to integers and takes 0 for "no match", so it gets our own, from 1.
    # Images keep the order of the user's ids, which is how pycocotools breaks ties between equal scores.
    ids = truth.images.ids
    image_ids = np.argsort(sorted(range(len(ids)), key=lambda row: (isinstance(ids[row], str), ids[row]))) + 1
    shared = {
        "images": [{"id": image_id} for image_id in range(1, len(truth) + 1)],
        "categories": [{"id": index + 1} for index in range(len(truth.categories))],
    }
    every = np.ones(len(truth.boxes), bool)
    true = _annotations(truth, image_ids, truth.classes, every, "iscrowd", truth.ignored.astype(int))
    detected = _annotations(found, image_ids, classes, kept, "score", found.scores)
    evaluator = COCOeval_faster(COCO(shared | {"annotations": true}), COCO(shared | {"annotations": detected}), "bbox")
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [[-np.inf, np.inf]], ["all"]
    evaluator.params.maxDets = [_COCO_MAX_DETECTIONS if capped else max(1, int(np.diff(found.offsets).max()))]
    if ious is not None:
        evaluator.params.iouThrs = np.array(ious)
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval


def _annotations(
    data: BoxSet,
    image_ids: NDArray[np.int64],
    classes: NDArray[np.int64],
    kept: NDArray[np.bool_],
    key: str,
    values: np.ndarray,
) -> list[dict[str, Any]]:
    columns = (image_ids[data.owners()], classes + 1, corner_and_size(data.boxes), values)
    rows = zip(*(column[kept].tolist() for column in columns), strict=True)
    return [
        {"id": number, "image_id": image, "category_id": category, "bbox": box, "area": box[2] * box[3], key: value}
        for number, (image, category, box, value) in enumerate(rows, start=1)
    ]
