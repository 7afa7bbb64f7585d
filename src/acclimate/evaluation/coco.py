"""Matching and precision curves, from faster-coco-eval.

It takes time and memory for every pair of an image and a class, even an empty one. So it is given a few classes at a
time, with only the images that have a box of them.
"""

from collections.abc import Iterator
from itertools import batched
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray

from acclimate.data.geometry import corner_and_size
from acclimate.data.records import LabelledSet, Predictions, in_classes_of

# With fewer, its cost for each call and image outweighs that of the empty pairs.
_CLASSES_AT_A_TIME = 16

type Indices = NDArray[np.int64]


def precision_curves(
    truth: LabelledSet, found: Predictions, most: int | None, ious: list[float] | None = None
) -> dict[int, NDArray[np.float64]]:
    """[IoU limits, 101 recalls], by the index of each class that has objects. The limits default to 0.5 to 0.95.

    Only the best `most` detections of a class in an image count.
    """
    objects = truth.boxes_per_class()
    return {
        index: result["precision"][:, :, place, 0, 0]
        for group, result in _evaluated(truth, found, in_classes_of(found, truth), most, ious)
        for place, index in enumerate(group)
        if objects[index]
    }


def match_detections(
    truth: LabelledSet, found: Predictions, threshold: float = 0
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which detections [boxes] hit an object at IoU 0.5, and which count, as hits or as false alarms.

    Those below the threshold, on an ignored region or of a class that the labels do not declare do not count.
    """
    classes, class_count = in_classes_of(found, truth), len(truth.categories)
    is_counted = (classes >= 0) & (found.scores >= threshold)
    can_hit = np.isin(found.owners() * class_count + classes, truth.owners() * class_count + truth.classes)
    results = _evaluated(truth, found, np.where(is_counted & can_hit, classes, -1), None, [0.5])
    pairs = [pair.split("_") for _, result in results for pair in result["matched"]]
    detections, objects = np.array(pairs, np.int64).reshape(-1, 2).T - 1
    is_hit = np.zeros_like(is_counted)
    is_hit[detections] = is_counted[detections] = ~truth.ignored[objects]
    return is_hit, is_counted


def _evaluated(
    truth: LabelledSet, found: Predictions, classes: Indices, most: int | None, ious: list[float] | None
) -> Iterator[tuple[tuple[int, ...], dict[str, Any]]]:
    """Groups of labelled classes, each with the evaluator's result. `classes` are the detections', or -1 to skip."""
    # The evaluator casts ids to integers and takes 0 for "no match", so it gets our own: a box's is its row plus 1.
    # Images keep the order of the user's ids, which is how pycocotools breaks ties between equal scores.
    ids = truth.images.ids
    image_ids = np.argsort(sorted(range(len(ids)), key=lambda row: (isinstance(ids[row], str), ids[row]))) + 1
    true_columns = image_ids[truth.owners()], truth.classes, corner_and_size(truth.boxes), truth.ignored.astype(int)
    found_columns = image_ids[found.owners()], classes, corner_and_size(found.boxes), found.scores
    for group in batched(np.unique(truth.classes).tolist(), _CLASSES_AT_A_TIME, strict=False):
        true, detected = _annotations(group, "iscrowd", *true_columns), _annotations(group, "score", *found_columns)
        images = [{"id": number} for number in {box["image_id"] for box in (*true, *detected)}]
        shared = {"images": images, "categories": [{"id": index} for index in group]}
        evaluator = COCOeval_faster(*(COCO(shared | {"annotations": of}) for of in (true, detected)), "bbox")
        evaluator.params.areaRng, evaluator.params.areaRngLbl = [[-np.inf, np.inf]], ["all"]
        evaluator.params.maxDets = [most or max(1, len(detected))]
        if ious is not None:
            evaluator.params.iouThrs = np.array(ious)
        evaluator.evaluate()
        evaluator.accumulate()
        yield group, evaluator.eval


def _annotations(
    group: tuple[int, ...], key: str, images: Indices, classes: Indices, boxes: NDArray[np.float64], values: np.ndarray
) -> list[dict[str, Any]]:
    """Those of the classes in `group`. `boxes` [n, 4] are x, y, width and height."""
    rows = np.flatnonzero(np.isin(classes, group))
    columns = rows + 1, images[rows], classes[rows], boxes[rows], values[rows]
    return [
        {"id": number, "image_id": image, "category_id": category, "bbox": box, "area": box[2] * box[3], key: value}
        for number, image, category, box, value in zip(*(column.tolist() for column in columns), strict=True)
    ]
