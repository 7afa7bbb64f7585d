"""Reading a path as labelled images, as images alone, or as predictions."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from acclimate.data.assembly import assemble_images, list_entries
from acclimate.data.classes import ClassMap, require_known_names
from acclimate.data.data_set import DataSet
from acclimate.data.discovery import find_images, find_layout
from acclimate.data.draft import ImageEntry
from acclimate.data.folders import absolute
from acclimate.data.messages import Notify
from acclimate.data.predictions import read_for_scoring
from acclimate.data.probing import ImageProbe
from acclimate.data.records import ImageSet, LabelledSet, Predictions
from acclimate.errors import InputError

if TYPE_CHECKING:
    from acclimate.config import Task


def task_of(path: Path) -> Task | None:
    """What a data set's labels are for, without opening an image. None if it has none, or they cannot be found."""
    try:
        return find_layout(absolute(path)).task
    except InputError:
        return None


def read_labelled(
    path: Path, notify: Notify, class_map: ClassMap | None = None, split: Literal["train", "test", "all"] = "all"
) -> LabelledSet:
    """Read and verify a label file or a data set's folder, which must have boxes.

    Where there are several splits, "test" means the test split or, if that has no labels, the validation split.
    """
    data_set = DataSet(path, class_map or {}, ImageProbe(), notify)
    if split == "all":
        data = data_set.require_boxes(data_set.read(data_set.splits))
    else:
        data = data_set.read_for("train") if split == "train" else data_set.read_for("test", "val")
    require_known_names(class_map or {}, data_set.class_names())
    return data


def read_images(path: Path, notify: Notify, probe: ImageProbe | None = None) -> ImageSet:
    """Read a folder, one image, or all the images that a label file lists. No box or class is looked at."""
    return assemble_images(list_image_entries(path, notify), absolute(path), probe or ImageProbe(), notify)


def list_image_entries(path: Path, notify: Notify) -> list[ImageEntry]:
    """Like `read_images`, but no image is opened."""
    path = absolute(path)
    layout = find_images(path)
    for notice in layout.notices:
        notify(notice)
    return list_entries([read(False) for read in layout.readers.values()], path, notify)


def read_labels_and_predictions(
    labels: Path, predictions: Path, notify: Notify, class_map: ClassMap
) -> tuple[LabelledSet, Predictions]:
    """The labels' scored split, with its predictions. The map may name a class that only one of the two has."""
    data_set = DataSet(labels, class_map, ImageProbe(sizes_only=True), notify)
    truth = data_set.read_for("test", "val")
    found, names = read_for_scoring(predictions, truth, class_map, notify)
    require_known_names(class_map, [*data_set.class_names(), *names])
    return truth, found
