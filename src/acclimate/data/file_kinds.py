"""Telling the label files of detection by their first bytes, so that a large one is not parsed twice."""

import re
from collections.abc import Sequence
from enum import Enum
from pathlib import Path

from acclimate.data.finder import ImageFinder
from acclimate.data.formats import coco
from acclimate.data.formats.yolo_config import is_config
from acclimate.data.formats.yolo_labels import starts_like_labels
from acclimate.data.label_files import read_head

_COCO_HEAD_BYTES = 2**20  # Licences and categories may come before the images.


class Kind(Enum):
    """What a file can be. In a folder that holds several kinds, the first of these is read."""

    YOLO_CONFIG = "YOLO"
    COCO = "COCO"
    VOC = "Pascal VOC"
    LABELME = "labelme"
    YOLO_LABELS = "YOLO text"
    SAVED_COPY = "saved COCO"


def label_files_by_kind(files: Sequence[Path], finder: ImageFinder) -> dict[Kind, list[Path]]:
    """The kinds that there are, in their order. The YOLO reader picks its own text files, so one stands for all."""
    found: dict[Kind, list[Path]] = {kind: [] for kind in Kind}
    texts = []
    for file in files:
        if file.suffix.lower() == ".txt":
            texts.append(file)
        elif kind := kind_of(file):
            found[kind].append(file)
    # A table of numbers is a YOLO label file only if some text file is named like an image.
    first = None if found[Kind.YOLO_CONFIG] else next(filter(starts_like_labels, texts), None)
    if first and any(map(finder.by_stem, texts)):
        found[Kind.YOLO_LABELS].append(first)
    return {kind: own for kind, own in found.items() if own}


def kind_of(file: Path) -> Kind | None:
    """Of an XML, JSON or YAML file."""
    suffix = file.suffix.lower()
    if suffix == ".xml":
        return Kind.VOC if re.search(rb"<(\w+:)?annotation[\s>]", read_head(file)) else None
    if suffix != ".json":
        return Kind.YOLO_CONFIG if is_config(file) else None
    head = read_head(file)
    if re.search(rb'"(shapes|imagePath|imageData)"\s*:', head):
        return Kind.LABELME
    if head.startswith(b"[") or coco.PREDICTIONS_MARK.encode() in head:
        return None
    if coco.COPY_MARK.encode() in head:
        return Kind.SAVED_COPY
    return Kind.COCO if re.search(rb'"(images|annotations)"\s*:\s*\[', read_head(file, _COCO_HEAD_BYTES)) else None
