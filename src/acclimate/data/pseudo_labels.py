"""Labels for the target that another model has made."""

from pathlib import Path

import numpy as np

from acclimate.data.classes import ClassMap
from acclimate.data.folders import is_file
from acclimate.data.formats import coco, coco_predictions
from acclimate.data.label_files import read_head
from acclimate.data.messages import Notify, count, quoted
from acclimate.data.reading import read_predictions
from acclimate.data.records import ImageSet, LabelledSet, Predictions, group_by_image, in_classes_of
from acclimate.errors import InputError
from acclimate.terminal import silence


def read_pseudo_labels(
    path: Path, target: ImageSet, source: LabelledSet, class_map: ClassMap, threshold: float, notify: Notify
) -> LabelledSet:
    """Those that score at least `threshold`, in the source's classes. An image may have none, even for a classifier."""
    if not path.exists():
        raise InputError(f"--pseudo-labels {path}: no such file. Pass another model's predictions on the target.")
    found = _read(path, _blank(target, source), class_map)
    if len(found.scores) and not 0 <= found.scores.min() <= found.scores.max() <= 1:
        raise InputError(f"--pseudo-labels {path}: its scores are not all from 0 to 1. Write them as probabilities.")
    classes = in_classes_of(found, source)
    rows = np.flatnonzero((classes >= 0) & (found.scores >= threshold))
    rows = rows[np.lexsort((-found.scores[rows], found.owners()[rows]))]
    if not len(rows):
        raise InputError(
            f"--pseudo-labels {path}: it has no label of {quoted(source.class_names())} that scores {threshold:g} or "
            "more. Rename its classes with --class-map, or lower distill.outside_threshold."
        )
    if unknown := [name for name in found.class_names() if name not in source.class_names()]:
        notify(f"{path}: the source has no class {quoted(unknown)}, so those are left out. --class-map renames them.")
    labelled = len(np.unique(found.owners()[rows]))
    notify(f"{path}: it labels {labelled:,} of the target's {count(len(target), 'image')}, from score {threshold:g}.")
    offsets = group_by_image(found.owners()[rows], len(target))[1]
    columns = found.boxes[rows], classes[rows], np.zeros(len(rows), bool)
    return LabelledSet(target, source.categories, offsets, *columns, source.task)


def _read(path: Path, blank: LabelledSet, class_map: ClassMap) -> Predictions:
    """The readers' notices say what a gap means for a score. Here it only leaves the labelling to the teacher."""
    start = read_head(path)[:1] if blank.task == "detection" and is_file(path) else b""
    if start == b"[":
        raise InputError(
            f"--pseudo-labels {path}: a results list has only ids, which could stand for any images and classes. "
            "Pass a whole COCO file, with `images` and `categories`, or a CSV file."
        )
    if start == b"{":
        _require_same_sizes(path, blank.images)
        return coco_predictions.read_predictions(path, blank, silence, class_map, unscored=1)
    return read_predictions(path, blank, silence, class_map)


def _require_same_sizes(path: Path, target: ImageSet) -> None:
    listed = coco.index_by_id(coco.load(path), "images", path)
    for key, row in coco_predictions.match_images(listed, target, path, silence).items():
        declared, (height, width) = [listed[key].get(side) for side in ("width", "height")], target.sizes[row].tolist()
        if (
            row >= 0
            and all(isinstance(side, int | float) and side for side in declared)
            and declared != [width, height]
        ):
            raise InputError(
                f"--pseudo-labels {path}: it has {target.names[row]} at {declared[0]}x{declared[1]} px, but the image "
                f"is {width}x{height}. Write the boxes in the pixels of the upright original."
            )


def _blank(target: ImageSet, source: LabelledSet) -> LabelledSet:
    """What the readers of predictions line them up with. A classifier's need the box of each whole image."""
    boxes = np.hstack([np.zeros_like(target.sizes), target.sizes[:, ::-1]]).astype(np.float64)
    columns = np.arange(len(target) + 1), boxes, np.zeros(len(target), np.int64), np.ones(len(target), bool)
    return LabelledSet(target, source.categories, *columns, source.task)
