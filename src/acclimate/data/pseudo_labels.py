"""Labels for the target that another model has made."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acclimate.config import Task
from acclimate.data.boxes import seem_fractions
from acclimate.data.classes import ClassMap
from acclimate.data.folders import similar_path
from acclimate.data.formats.stated import Stated
from acclimate.data.matching import match_images
from acclimate.data.messages import Notify, count, quoted
from acclimate.data.predictions import is_results_list, lined_up, read_stated
from acclimate.data.records import ImageSet, LabelledSet, group_by_image, in_classes_of
from acclimate.errors import InputError
from acclimate.terminal import silence


def open_pseudo_labels(path: Path, task: Task) -> Stated:
    """All that can be read and checked without the target's images. A label without a score counts as sure."""
    if not path.exists():
        raise InputError(
            f"--pseudo-labels {path}: no such file. Pass another model's predictions on the target.{similar_path(path)}"
        )
    if task == "detection" and is_results_list(path):
        raise InputError(
            f"--pseudo-labels {path}: a results list has only ids, which could stand for any images and classes. "
            "Pass a whole COCO file, with `images` and `categories`, or a CSV file."
        )
    stated = read_stated(path, task, unscored=1)
    _, _, scores, boxes = stated.columns()
    if not len(scores):
        raise InputError(f"--pseudo-labels {path}: it holds no label. Predict again, with a lower threshold.")
    if ((scores < 0) | (scores > 1)).any():
        raise InputError(f"--pseudo-labels {path}: its scores are not all from 0 to 1. Write them as probabilities.")
    if seem_fractions(boxes):
        raise InputError(
            f"--pseudo-labels {path}: every box lies within the first pixel, so they seem to be fractions of the "
            "image. Give them in pixels."
        )
    return stated


def pseudo_labels_from(
    stated: Stated, target: ImageSet, source: LabelledSet, class_map: ClassMap, threshold: float, notify: Notify
) -> LabelledSet:
    """Those that score at least `threshold`, in the source's classes. An image may have none, even for a classifier."""
    # The notices say what a gap means for a score. Here it only leaves the labelling to the teacher.
    path, image_rows = stated.path, match_images(stated, target, silence)
    _require_same_sizes(stated, image_rows, target)
    found = lined_up(stated, image_rows, target, source.task, class_map)
    owners, classes = found.owners(), in_classes_of(found, source)
    rows = np.flatnonzero((classes >= 0) & (found.scores >= threshold))
    rows = rows[np.lexsort((-found.scores[rows], owners[rows]))]
    if not len(rows):
        raise InputError(
            f"--pseudo-labels {path}: it has no label of {quoted(source.class_names())} that scores {threshold:g} or "
            f"more. Rename its classes ({quoted(found.class_names())}) with --class-map, or lower "
            "distill.outside_threshold."
        )
    known = set(source.class_names())
    if unknown := [name for name in found.class_names() if name not in known]:
        notify(f"{path}: the source has no class {quoted(unknown)}, so those are left out. --class-map renames them.")
    labelled = len(np.unique(owners[rows]))
    notify(f"{path}: it labels {labelled:,} of the target's {count(len(target), 'image')}, from score {threshold:g}.")
    offsets = group_by_image(owners[rows], len(target))[1]
    columns = found.boxes[rows], classes[rows], np.zeros(len(rows), bool)
    return LabelledSet(target, source.categories, offsets, *columns, source.task)


def _require_same_sizes(stated: Stated, image_rows: NDArray[np.int64], target: ImageSet) -> None:
    for declared, row in zip(stated.sizes or (), image_rows, strict=False):
        height, width = target.sizes[row].tolist()
        if row >= 0 and declared and declared != (height, width):
            raise InputError(
                f"--pseudo-labels {stated.path}: it has {target.names[row]} at {declared[1]}x{declared[0]} px, but the "
                f"image is {width}x{height}. Write the boxes in the pixels of the upright original."
            )
