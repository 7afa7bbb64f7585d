"""Reading predictions from whatever `predict` or another tool wrote, and lining them up with a set's images."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from acclimate.data.classes import ClassMap, mapped_name, merge_categories
from acclimate.data.folders import similar_path
from acclimate.data.formats import box_table, class_predictions, coco_predictions, table
from acclimate.data.formats.coco import SCORED_FILE
from acclimate.data.formats.stated import Stated
from acclimate.data.label_files import read_head
from acclimate.data.matching import match_images
from acclimate.data.messages import Notify, quoted
from acclimate.data.records import ImageSet, LabelledSet, Predictions, group_by_image
from acclimate.errors import InputError

if TYPE_CHECKING:
    from acclimate.config import Task


def read_for_scoring(
    path: Path, truth: LabelledSet, class_map: ClassMap, notify: Notify
) -> tuple[Predictions, list[str]]:
    """Predictions of the same task as `truth`, on its images, and the class names that the file has before the map."""
    if not path.exists():
        raise InputError(f"--predictions {path}: no such file or folder.{similar_path(path) or ' Check the path.'}")
    if truth.task == "detection" and is_results_list(path):
        stated = coco_predictions.read_results(path, truth)
        notify(f"{path}: a results list has no names, so its image and class ids are taken to be those of the labels.")
        return lined_up(stated, np.arange(len(truth)), truth.images, truth.task, {}), []
    stated = read_stated(path, truth.task)
    found = lined_up(stated, match_images(stated, truth.images, notify), truth.images, truth.task, class_map)
    known = set(truth.class_names())
    if unknown := [name for name in found.class_names() if name not in known]:
        result = "count as wrong" if truth.task == "classification" else "are not scored"
        notify(f"{path}: the labels have no class {quoted(unknown)}, so these predictions {result}.")
    return found, stated.class_names()


def is_results_list(path: Path) -> bool:
    return path.suffix.lower() not in table.SUFFIXES and path.is_file() and read_head(path).startswith(b"[")


def read_stated(path: Path, task: Task, unscored: float | None = None) -> Stated:
    """Any form that names its images and classes. A box without a score is refused, or else has that of `unscored`."""
    if task == "classification":
        return class_predictions.read_stated(path)
    if path.suffix.lower() in table.SUFFIXES:
        return box_table.read_stated(path, unscored)
    if path.is_dir() or path.suffix.lower() in (".yaml", ".yml"):
        return coco_predictions.read_whole(_scored_file(path), unscored)
    return coco_predictions.read_whole(path, unscored)


def lined_up(
    stated: Stated, image_rows: NDArray[np.int64], images: ImageSet, task: Task, class_map: ClassMap
) -> Predictions:
    """`image_rows` has the row in `images` of each stated image. Boxes at -1, or of a dropped class, are left out."""
    categories = merge_categories(stated.classes, class_map)
    row_of: dict[str | None, int] = {category.name: row for row, category in enumerate(categories)}
    class_rows = np.array([row_of.get(mapped_name(class_map, name), -1) for name in stated.class_names()], np.int64)
    owners, classes, scores, boxes = stated.columns()
    owners, classes = image_rows[owners], class_rows[classes]
    kept = np.flatnonzero((owners >= 0) & (classes >= 0))
    order, offsets = group_by_image(owners[kept], len(images))
    rows = kept[order]
    boxes = boxes[rows]
    if task == "classification":
        boxes[:, 2:] = images.sizes[owners[rows], ::-1]
    return Predictions(images, categories, offsets, boxes, classes[rows], scores[rows])


def _scored_file(path: Path) -> Path:
    """YOLO and VOC labels have no place for scores, so a folder of them is read from the COCO file beside them."""
    folders = (path, path.parent) if path.name in ("labels", "Annotations", "data.yaml") else (path,)
    if scored := next(filter(Path.is_file, (folder / SCORED_FILE for folder in folders)), None):
        return scored
    raise InputError(
        f"{path}: there is no {SCORED_FILE} with the scores of its boxes. "
        "Pass a COCO or CSV file with scores, or a folder that `acclimate predict` wrote."
    )
