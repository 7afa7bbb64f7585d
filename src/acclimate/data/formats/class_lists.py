"""The text files in which tools declare a data set's classes, one to a line."""

from pathlib import Path

from acclimate.data.draft import Draft
from acclimate.data.folders import is_image_folder
from acclimate.data.formats.label_lists import is_label_list
from acclimate.data.label_files import read_lines
from acclimate.data.splits import split_called
from acclimate.data.values import tidy_name

_NAMES = ("classes.txt", "class_names.txt", "labels.txt", "predefined_classes.txt", "_darknet.labels", "labelmap.txt")
# Entries of labelme's and CVAT's lists that stand for no object.
_PLACEHOLDERS = ("__ignore__", "_background_", "__background__", "background")


def is_class_list(path: Path) -> bool:
    """A `labels.txt` may as well give each image its class."""
    return (path.name.lower() in _NAMES or path.suffix == ".names") and not (path.is_file() and is_label_list(path))


def class_list_in(folder: Path) -> Path | None:
    lists = [path for path in sorted(folder.iterdir()) if is_class_list(path) and not path.name.startswith(".")]
    return min(lists, key=lambda path: path.name.lower() != "classes.txt", default=None)


def class_list_near(folder: Path) -> Path | None:
    """The list in the folder or, if that is only a part of a data set, in the one above."""
    is_part = is_image_folder(folder.name) or split_called(folder.name) is not None
    return class_list_in(folder) or (class_list_in(folder.parent) if is_part else None)


def read_class_list(path: Path) -> list[str]:
    lines = [tidy_name(line) for _, line in read_lines(path)]
    if path.name.lower() == "labelmap.txt":  # CVAT writes name:colour:parts:actions under a comment.
        return [line.rsplit(":", 3)[0] for line in lines if not line.startswith("#")]
    return lines


def declare_classes(folder: Path, draft: Draft) -> None:
    """Add the classes that a folder lists, for the formats whose label files give classes by name."""
    if path := class_list_in(folder):
        draft.category_ids.update((name, None) for name in read_class_list(path) if name not in _PLACEHOLDERS)
