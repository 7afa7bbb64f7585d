"""Finding a data set's format and splits from its path."""

from collections.abc import Sequence
from pathlib import Path

from acclimate.data.draft import Draft, ImageEntry, Layout
from acclimate.data.folders import is_image, list_files, name_within
from acclimate.data.formats import coco
from acclimate.errors import InputError

UNLABELLED = "images without labels"


def find_layout(path: Path) -> Layout:
    """The layout of a label file, a data set's folder or one image. The path is absolute."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if path.is_dir():
        files = list_files(path)
        if found := [file for file in files if file.suffix == ".json"]:
            return coco.find_layout(found, path)
        return _unlabelled([file for file in files if is_image(file)], path)
    if is_image(path):
        return _unlabelled([path], path.parent)
    return coco.find_layout([path], path.parent)


def find_images(path: Path) -> Layout:
    """Like `find_layout`, but a folder with images is taken as those images, whatever labels lie among them."""
    if path.is_dir() and (images := [file for file in list_files(path) if is_image(file)]):
        return _unlabelled(images, path)
    return find_layout(path)


def _unlabelled(images: Sequence[Path], folder: Path) -> Layout:
    draft = Draft(images=[ImageEntry(image, name_within(image, folder)) for image in images])
    return Layout(UNLABELLED, {"train": lambda with_labels: draft})
