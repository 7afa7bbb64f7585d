"""Where YOLO keeps an image's labels, and the names of their classes."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from acclimate.data.formats.class_lists import class_list_in, read_class_list
from acclimate.data.formats.yolo_config import is_config, read_config
from acclimate.data.formats.yolo_labels import Schema
from acclimate.data.splits import split_called

LABEL_FILES = "[!.]*.[tT][xX][tT]"

_IMAGE_FOLDERS = ("images", "Images", "JPEGImages")
_LEVELS_TO_CLASS_NAMES = 2  # From `valid/labels` or `labels/val` up to the data set's folder.


def label_folder(image_folder: Path) -> Path | None:
    """The folder that mirrors this one with `labels` for the innermost `images`, if it exists."""
    parts = image_folder.parts
    for depth in reversed(range(len(parts))):
        if parts[depth] in _IMAGE_FOLDERS:
            mirrors = (Path(*parts[:depth], name, *parts[depth + 1 :]) for name in ("labels", "Labels"))
            return next(filter(Path.is_dir, mirrors), None)
    return None


def nearest_schema(top: Path) -> Callable[[Path], Schema]:
    """labelImg saves a class list into each folder, in an order of its own, so the nearest one counts."""
    reach = top
    for _ in range(_LEVELS_TO_CLASS_NAMES):
        if reach.name in (*_IMAGE_FOLDERS, "labels") or split_called(reach.name):
            reach = reach.parent

    @cache
    def schema_of(folder: Path) -> Schema:
        if configs := [file for file in sorted(folder.glob("[!.]*.y*ml")) if is_config(file)]:
            return read_config(configs[0]).schema
        if file := class_list_in(folder):
            return Schema(dict(enumerate(read_class_list(file))), file)
        if folder == reach:
            return Schema()
        return schema_of(folder.parent if folder.is_relative_to(reach) else top)

    return schema_of
