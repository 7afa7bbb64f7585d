"""Listing a data set's files, and what the names of files and folders say."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from acclimate.data.images import IMAGE_SUFFIXES
from acclimate.data.splits import split_called
from acclimate.errors import InputError, did_you_mean

# Left by archivers and file systems, or a data set's masks: no file in them is a picture of the scene.
_SKIPPED_FOLDERS = (
    *("__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found"),
    *("SegmentationClass", "SegmentationObject", "gtFine", "gtCoarse"),
)
_LABEL_FOLDER = re.compile(r"(^|[-_ ])(anns?|labels?|jsons?|xmls?|txts?)$|annot")
_IMAGE_FOLDER = re.compile(r"^(jpeg|png)?(images?|imgs?|photos)$")


def list_files(folder: Path, skip_unreadable: bool = False) -> list[Path]:
    """Every file under the folder that is not hidden, in a fixed order. Each linked folder is visited once."""
    files: list[Path] = []
    visited: set[Path] = set()
    for parent, inner, names in folder.walk(on_error=None if skip_unreadable else _refuse_folder, follow_symlinks=True):
        if (real := parent.resolve()) in visited:
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if name[0] != "." and name not in _SKIPPED_FOLDERS)
        files.extend(parent / name for name in sorted(names) if name[0] != ".")
    return files


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename}: the folder cannot be read ({error.strerror}). Check its permissions.")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_image_name(text: str) -> bool:
    return text[text.rfind(".") :].lower() in IMAGE_SUFFIXES


def is_image_folder(name: str) -> bool:
    """Whether a folder's name says only that there are images in it."""
    return _IMAGE_FOLDER.search(fold(name)) is not None


def is_label_folder(name: str) -> bool:
    """Whether a folder's name says that there are label files in it."""
    return _LABEL_FOLDER.search(fold(name)) is not None


def list_images(folder: Path) -> list[Path]:
    return [path for path in list_files(folder) if is_image(path)]


def number_images(paths: Iterable[Path]) -> dict[Path, int]:
    """Ids for images that have none: from 1 in the order of `list_files`, whichever split is read."""
    ordered = sorted(set(paths), key=lambda path: (path.parts[:-1], path.name))
    return {path: number for number, path in enumerate(ordered, start=1)}


def similar_path(missing: Path) -> str:
    """For a message about a path that is not there: a question that names the closest in its folder, or nothing."""

    def is_near(path: Path) -> bool:  # A shared suffix would make any two short names look alike.
        return path.suffix != missing.suffix or bool(did_you_mean(missing.stem, [path.stem]))

    return did_you_mean(missing.name, (path.name for path in missing.parent.glob("*") if is_near(path)))


def absolute(path: Path) -> Path:
    """The path from the root, without `..`. Links stay, since the labels of a linked image lie beside the link."""
    return path.resolve() if ".." in path.parts else path.absolute()


def name_within(path: Path, folder: Path) -> str:
    return os.path.relpath(path, folder).replace(os.sep, "/")


def data_set_folder(label_folder: Path) -> Path:
    """The folder that holds the whole data set, given the one that holds label files."""
    for folder in (label_folder, label_folder.parent):
        if is_label_folder(folder.name):
            return folder.parent
        if not split_called(folder.name):
            break
    return label_folder


def fold(name: str) -> str:
    """A file name without the differences that Windows and macOS overlook."""
    return unicodedata.normalize("NFC", name).casefold()
