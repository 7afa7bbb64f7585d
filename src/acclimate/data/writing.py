"""Writing a whole set of labels as a COCO file."""

from pathlib import Path

from acclimate.data.formats.coco import COPY_MARK
from acclimate.data.records import LabelledSet
from acclimate.data.writers.base import ImageBoxes, require_own_file
from acclimate.data.writers.coco import coco_writer
from acclimate.errors import InputError


def require_replaceable(path: Path, option: str) -> None:
    """Before any long work: the output may replace our own earlier output of its kind, but never someone's labels."""
    if path.suffix.lower() in (".csv", ".txt", ".xml"):
        raise InputError(f"{option} {path}: the file will hold COCO JSON. Name it {path.with_suffix('.json').name}.")
    require_own_file(path, option, lambda head: COPY_MARK.encode() in head)


def write_coco(data: LabelledSet, path: Path) -> None:
    """Write every image, class and box in upright original pixels, with the user's ids and file names."""
    images = data.images
    with coco_writer(path, data.categories, COPY_MARK) as write:
        for index, (height, width) in enumerate(images.sizes.tolist()):
            rows, about = data.rows(index), (images.paths[index], images.names[index], images.ids[index])
            boxes, classes = data.boxes[rows], data.classes[rows]
            write(ImageBoxes(index, *about, (height, width), boxes, classes, ignored=data.ignored[rows]))
