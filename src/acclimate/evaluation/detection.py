"""COCO average precision, and precision and recall at one score threshold."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray

from acclimate.data.geometry import corner_and_size
from acclimate.data.records import BoxSet, LabelledSet, Predictions
from acclimate.errors import InputError

_COCO_MAX_DETECTIONS = 100


@dataclass(frozen=True)
class ClassScores:
    """One class, in percent. Without true boxes it has no AP, and is left out of the mean."""

    ap50: float | None
    ap: float | None
    boxes: int


@dataclass(frozen=True)
class DetectionScores:
    """Scores in percent. `ap` is COCO's mean over IoU 0.5 to 0.95.

    Precision, recall and F1 are there only with a threshold. They pool all labelled classes, at IoU 0.5.
    """

    ap50: float
    ap: float
    per_class: dict[str, ClassScores]
    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None

    def as_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def text(self) -> str:
        def row(name: str, ap50: float | None, ap: float | None, boxes: int) -> str:
            scores = "".join(f"{'-' if score is None else f'{score:.1f}':>7}" for score in (ap50, ap))
            return f"{scores}{boxes:>9,}  {name}"

        lines = [f"{'AP50':>7}{'AP':>7}{'boxes':>9}  class"]
        lines += [row(name, of.ap50, of.ap, of.boxes) for name, of in self.per_class.items()]
        lines.append(row("(all)", self.ap50, self.ap, sum(of.boxes for of in self.per_class.values())))
        if self.threshold is not None:
            figures = f"precision {self.precision:.1f}, recall {self.recall:.1f}, F1 {self.f1:.1f}"
            lines.append(f"At score {self.threshold:g}: {figures}")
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
    names = truth.class_names()
    index_of = {name: index for index, name in enumerate(names)}
    classes = np.array([index_of.get(name, -1) for name in found.class_names()], np.int64)[found.classes]

    # COCO's cap on detections would count objects as missed that no detector is allowed to report.
    is_dense = np.bincount(truth.owners()[~truth.ignored]).max() > _COCO_MAX_DETECTIONS
    result = _evaluate(truth, found, classes, classes >= 0, capped=not is_dense)
    class_ap = 100 * result["precision"][:, :, :, 0, 0].mean(axis=1)  # [IoU thresholds, classes]
    per_class = {
        name: ClassScores(float(ap[0]), float(ap.mean()), int(boxes)) if boxes else ClassScores(None, None, 0)
        for name, ap, boxes in zip(names, class_ap.T, true_boxes, strict=True)
    }
    ap50, ap = float(class_ap[0, true_boxes > 0].mean()), float(class_ap[:, true_boxes > 0].mean())
    if threshold is None:
        return DetectionScores(ap50, ap, per_class)

    hits, false_alarms = _count_matches(truth, found, classes, (classes >= 0) & (found.scores >= threshold))
    objects, reported = int(true_boxes.sum()), hits + false_alarms
    precision, recall, f1 = 100 * hits / max(reported, 1), 100 * hits / objects, 200 * hits / (reported + objects)
    return DetectionScores(ap50, ap, per_class, threshold, precision, recall, f1)


def _count_matches(
    truth: LabelledSet, found: Predictions, classes: NDArray[np.int64], kept: NDArray[np.bool_]
) -> tuple[int, int]:
    """The true and the false detections at IoU 0.5. One on an ignored region is neither."""
    result = _evaluate(truth, found, classes, kept, capped=False, ious=[0.5])
    matched_boxes = np.array([int(pair.partition("_")[2]) - 1 for pair in result["matched"]], np.int64)
    return int((~truth.ignored[matched_boxes]).sum()), int(kept.sum()) - len(matched_boxes)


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
    field: str,
    values: np.ndarray,
) -> list[dict[str, Any]]:
    columns = (image_ids[data.owners()], classes + 1, corner_and_size(data.boxes), values)
    rows = zip(*(column[kept].tolist() for column in columns), strict=True)
    return [
        {"id": number, "image_id": image, "category_id": category, "bbox": box, "area": box[2] * box[3], field: value}
        for number, (image, category, box, value) in enumerate(rows, start=1)
    ]
