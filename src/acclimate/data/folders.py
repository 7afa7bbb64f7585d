"""Listing a data set's files, and finding the image that a label file means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from acclimate.data.images import IMAGE_SUFFIXES
from acclimate.data.messages import some
from acclimate.data.splits import Split, split_of_folder
from acclimate.errors import InputError

# Left by archivers and file systems, or VOC's masks: no file in them is a picture of the scene.
_SKIPPED_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", "SegmentationClass", "SegmentationObject")


def list_files(folder: Path) -> list[Path]:
    """Every file under the folder that is not hidden, in a fixed order. Each linked folder is visited once."""
    files: list[Path] = []
    visited = set()
    for current, subfolders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        parent = Path(current)
        if (real := parent.resolve()) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name not in _SKIPPED_FOLDERS)
        files.extend(parent / name for name in sorted(names) if not name.startswith("."))
    return files


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def list_images(folder: Path) -> list[Path]:
    return [path for path in list_files(folder) if is_image(path)]


def absolute(path: Path) -> Path:
    """The path from the root, without `..`. Links stay, since the labels of a linked image lie beside the link."""
    return path.resolve() if ".." in path.parts else path.absolute()


def name_within(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def data_set_folder(label_folder: Path) -> Path:
    """The folder that holds the whole data set, given the one that holds label files."""
    for folder in (label_folder, label_folder.parent):
        if re.search(r"(^|[-_ ])(annotations?|anns?|labels?|jsons?|xmls?)$|^annotations", folder.name.lower()):
            return folder.parent
        if not split_of_folder(Path(folder.name)):
            break
    return label_folder


def fold(name: str) -> str:
    """A file name without the differences that Windows and macOS overlook."""
    return unicodedata.normalize("NFC", name).casefold()


def name_parts(name: str) -> tuple[str, ...]:
    """The folded folders and base name of a path that was written on any system."""
    return tuple(part for part in re.split(r"[/\\]", fold(name)) if part not in ("", "."))


class ImageFinder:
    """Finds images under a folder when the paths in the labels are stale. The folder is listed on first need."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def images(self) -> list[Path]:
        return list_images(self.folder)

    def by_name(self, name: str, split: Split | None = None) -> Path | None:
        """The image with this base name. Of several, the one whose folders agree best, then the one in `split`."""
        for spelling in (name, unquote(name.rpartition("?d=")[2])):  # Label Studio writes URLs.
            wanted = name_parts(spelling)
            for length in range(len(wanted), 0, -1):
                if candidates := self._by_ending.get(wanted[-length:]):
                    return self._single(name, candidates, split)
        return None

    def by_stem(self, label_file: Path, stated_name: str) -> Path | None:
        """The image named like a label file. Of several, the nearest, then the one that the file states."""
        candidates = self._by_stem.get(fold(label_file.stem), [])
        beside = self._by_folder_and_stem.get((label_file.parent, fold(label_file.stem)))
        if beside is None:
            split = self._split(label_file)
            candidates = [path for path in candidates if split is None or self._split(path) in (split, None)]
            folders = set(label_file.parent.parts)
            nearness = [len(folders.intersection(path.parent.parts)) for path in candidates]
            nearest = max(nearness, default=0)
            candidates = [path for path, near in zip(candidates, nearness, strict=True) if near == nearest]
        candidates = beside or candidates
        stated = [path for path in candidates if (fold(path.name),) == name_parts(stated_name)[-1:]]
        return self._single(label_file.stem, stated or candidates, None) if candidates else None

    def _single(self, name: str, candidates: list[Path], split: Split | None) -> Path:
        if len(candidates) > 1 and split is not None:
            candidates = [path for path in candidates if self._split(path) == split] or candidates
        if len(candidates) > 1:
            raise ValueError(
                f"the image '{name}' is ambiguous: it could be {some(candidates)}. "
                "Give its path within the data set, or remove the other files."
            )
        return candidates[0]

    def _split(self, path: Path) -> Split | None:
        return split_of_folder(path.parent.relative_to(self.folder))

    @cached_property
    def _by_ending(self) -> dict[tuple[str, ...], list[Path]]:
        index = defaultdict(list)
        for path in self.images:
            parts = name_parts(str(path.relative_to(self.folder.parent)))
            for start in range(len(parts)):
                index[parts[start:]].append(path)
        return index

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.images:
            for key in _label_stems(path):
                index[key].append(path)
        return index

    @cached_property
    def _by_folder_and_stem(self) -> dict[tuple[Path, str], list[Path]]:
        index = defaultdict(list)
        for path in self.images:
            for key in _label_stems(path):
                index[path.parent, key].append(path)
        return index


def _label_stems(image: Path) -> Iterable[str]:
    """Tools name the labels of `a.jpg` either `a.xml` or `a.jpg.xml`."""
    return fold(image.stem), fold(image.name)


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename}: the folder cannot be read ({error.strerror}). Check its permissions.")
