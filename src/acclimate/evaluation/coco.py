"""Matching and precision curves, from faster-coco-eval.

It takes time and memory for every pair of an image and a class, even an empty one. So it is given one class at a time,
with only the images that have a box of it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray

from acclimate.data.geometry import corner_and_size
from acclimate.data.records import LabelledSet, Predictions, in_classes_of

Rows = NDArray[np.int64]


def precision_curves(truth: LabelledSet, found: Predictions, most: int | None) -> dict[int, NDArray[np.float64]]:
    """[IoU limits from 0.5 to 0.95, 101 recalls], by the index of each class that has objects.

    Only the best `most` detections of a class in an image count.
    """
    results, objects = _by_class(truth, found, np.ones(len(found.boxes), bool), most, None), truth.boxes_per_class()
    return {index: result["precision"][:, :, 0, 0, 0] for index, result in results if objects[index]}


def match_detections(
    truth: LabelledSet, found: Predictions, threshold: float = 0
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which detections [boxes] hit an object at IoU 0.5, and which count, as hits or as false alarms.

    Those below the threshold, on an ignored region or of a class that the labels do not declare do not count.
    """
    classes, class_count = in_classes_of(found, truth), len(truth.categories)
    is_counted = (classes >= 0) & (found.scores >= threshold)
    can_hit = np.isin(found.owners() * class_count + classes, truth.owners() * class_count + truth.classes)
    results = _by_class(truth, found, is_counted & can_hit, None, [0.5])
    pairs = [pair.split("_") for _, result in results for pair in result["matched"]]
    detections, objects = np.array(pairs, np.int64).reshape(-1, 2).T - 1
    is_hit = np.zeros_like(is_counted)
    is_hit[detections] = is_counted[detections] = ~truth.ignored[objects]
    return is_hit, is_counted


def _by_class(
    truth: LabelledSet, found: Predictions, kept: NDArray[np.bool_], most: int | None, ious: list[float] | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each labelled class's index, with the evaluator's result on the kept detections."""
    # The evaluator casts ids to integers and takes 0 for "no match", so it gets our own: a box's is its row plus 1.
    # Images keep the order of the user's ids, which is how pycocotools breaks ties between equal scores.
    ids = truth.images.ids
    image_ids = np.argsort(sorted(range(len(ids)), key=lambda row: (isinstance(ids[row], str), ids[row]))) + 1
    true_images, found_images = image_ids[truth.owners()], image_ids[found.owners()]
    true_rows = _rows_by_class(truth.classes, len(truth.categories))
    found_rows = _rows_by_class(np.where(kept, in_classes_of(found, truth), -1), len(truth.categories))
    is_crowd = truth.ignored.astype(int)
    for index, (objects, detections) in enumerate(zip(true_rows, found_rows, strict=True)):
        if not len(objects):
            continue
        images = [{"id": number} for number in np.union1d(true_images[objects], found_images[detections]).tolist()]
        true = _annotations(objects, true_images, truth.boxes, "iscrowd", is_crowd)
        detected = _annotations(detections, found_images, found.boxes, "score", found.scores)
        sets = (COCO({"images": images, "categories": [{"id": 1}], "annotations": of}) for of in (true, detected))
        evaluator = COCOeval_faster(*sets, "bbox")
        evaluator.params.areaRng, evaluator.params.areaRngLbl = [[-np.inf, np.inf]], ["all"]
        evaluator.params.maxDets = [most or max(1, len(detections))]
        if ious is not None:
            evaluator.params.iouThrs = np.array(ious)
        evaluator.evaluate()
        evaluator.accumulate()
        yield index, evaluator.eval


def _rows_by_class(classes: Rows, class_count: int) -> list[Rows]:
    """Those of class -1 are left out."""
    order = np.argsort(classes, kind="stable")
    return np.split(order, classes[order].searchsorted(np.arange(class_count)))[1:]


def _annotations(
    rows: Rows, images: Rows, boxes: NDArray[np.float64], key: str, values: np.ndarray
) -> list[dict[str, Any]]:
    columns = rows + 1, images[rows], corner_and_size(boxes[rows]), values[rows]
    return [
        {"id": number, "image_id": image, "category_id": 1, "bbox": box, "area": box[2] * box[3], key: value}
        for number, image, box, value in zip(*(column.tolist() for column in columns), strict=True)
    ]
