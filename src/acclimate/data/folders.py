"""Listing a data set's files, and finding the image that a label file means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.parse import unquote

from acclimate.data.images import IMAGE_SUFFIXES
from acclimate.data.messages import some
from acclimate.data.splits import Split, split_of_folder
from acclimate.errors import InputError

# Left by archivers and file systems, or a data set's masks: no file in them is a picture of the scene.
_SKIPPED_FOLDERS = (
    *("__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found"),
    *("SegmentationClass", "SegmentationObject", "gtFine", "gtCoarse"),
)
_LABEL_FOLDER = re.compile(r"(^|[-_ ])(anns?|labels?|jsons?|xmls?|txts?)$|annot")
_IMAGE_FOLDER = re.compile(r"^(jpeg|png)?(images?|imgs?|photos)$")


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename}: the folder cannot be read ({error.strerror}). Check its permissions.")


def list_files(folder: Path, onerror: Callable[[OSError], None] | None = _refuse_folder) -> list[Path]:
    """Every file under the folder that is not hidden, in a fixed order. Each linked folder is visited once."""
    files: list[Path] = []
    visited = set()
    for current, subfolders, names in os.walk(folder, onerror=onerror, followlinks=True):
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


def is_image_name(text: str) -> bool:
    return text[text.rfind(".") :].lower() in IMAGE_SUFFIXES


def is_image_folder(name: str) -> bool:
    """Whether a folder's name says only that there are images in it."""
    return _IMAGE_FOLDER.search(fold(name)) is not None


def list_images(folder: Path) -> list[Path]:
    return [path for path in list_files(folder) if is_image(path)]


def number_images(paths: Iterable[Path]) -> dict[Path, int]:
    """Ids for images that have none: from 1 in the order of `list_files`, whichever split is read."""
    ordered = sorted(set(paths), key=lambda path: (path.parts[:-1], path.name))
    return {path: number for number, path in enumerate(ordered, start=1)}


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - unlike Path.is_file, this never raises on a stale or overlong path


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


def absolute(path: Path) -> Path:
    """The path from the root, without `..`. Links stay, since the labels of a linked image lie beside the link."""
    return path.resolve() if ".." in path.parts else path.absolute()


def name_within(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def data_set_folder(label_folder: Path) -> Path:
    """The folder that holds the whole data set, given the one that holds label files."""
    for folder in (label_folder, label_folder.parent):
        if _LABEL_FOLDER.search(fold(folder.name)):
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
        return [path for path in list_files(self.folder, onerror=None) if is_image(path)]

    def by_name(self, name: str, split: Split | None = None) -> Path | None:
        """The image with this base name. Of several, the one whose folders agree best, then the one in `split`.

        Raises ValueError if that leaves more than one.
        """
        for spelling in (name, unquote(name.rpartition("?d=")[2])):  # Label Studio writes URLs.
            if candidates := self._of_split(_longest_match(self._by_name, name_parts(spelling)), split):
                return only_candidate(name, candidates)
        return None

    def by_ending(self, name: str, split: Split | None = None) -> list[Path]:
        """The images whose paths end with all of this name."""
        return self._of_split(self._by_name.get(name_parts(name), []), split)

    def by_stem(self, label_file: Path) -> list[Path]:
        """The images named like a label file, in the folders that mirror its own best."""
        candidates = _longest_match(self._by_stem, (*self._own_folders(label_file), fold(label_file.stem)))
        beside = [path for path in candidates if path.parent == label_file.parent]
        return beside or self._of_split(candidates, self.split_of(label_file))

    def split_of(self, path: Path) -> Split | None:
        return _split_of_folders(path.parts[len(self.folder.parts) : -1])

    def _of_split(self, candidates: list[Path], split: Split | None) -> list[Path]:
        """Splits often reuse file names, so where this one has images of its own, another's namesake is not taken."""
        if split is None or split not in self._splits:
            return candidates
        own = [path for path in candidates if self.split_of(path) == split]
        return own or [path for path in candidates if self.split_of(path) is None]

    def _own_folders(self, path: Path) -> list[str]:
        """The path's folders without those that only part images from labels, such as `images` and `labels`."""
        folders = (fold(part) for part in path.parts[len(self.folder.parts) : -1])
        return ["/", *(name for name in folders if not _LABEL_FOLDER.search(name) and not _IMAGE_FOLDER.search(name))]

    @cached_property
    def _splits(self) -> set[Split | None]:
        return {self.split_of(path) for path in self.images}

    @cached_property
    def _by_name(self) -> dict[tuple[str, ...], list[Path]]:
        depth = len(self.folder.parts) - 1
        return _index_endings((tuple(map(fold, path.parts[depth:])), path) for path in self.images)

    @cached_property
    def _by_stem(self) -> dict[tuple[str, ...], list[Path]]:
        # Tools name the labels of `a.jpg` either `a.xml` or `a.jpg.xml`.
        return _index_endings(
            ((*self._own_folders(path), fold(name)), path) for path in self.images for name in (path.stem, path.name)
        )


def only_candidate(name: str, candidates: list[Path]) -> Path:
    if len(candidates) > 1:
        raise ValueError(
            f"the image '{name}' is ambiguous: it could be {some(candidates)}. "
            "Give its path within the data set, or remove the other files."
        )
    return candidates[0]


def endings(parts: tuple[str, ...]) -> list[tuple[str, ...]]:
    """A path's parts, then the same without the first, and so on down to the base name."""
    return [parts[start:] for start in range(len(parts))]


@lru_cache(maxsize=1024)
def _split_of_folders(folders: tuple[str, ...]) -> Split | None:
    return split_of_folder(Path(*folders))


def _index_endings(keyed: Iterable[tuple[tuple[str, ...], Path]]) -> dict[tuple[str, ...], list[Path]]:
    index = defaultdict(list)
    for parts, path in keyed:
        for ending in endings(parts):
            index[ending].append(path)
    return index


def _longest_match(index: dict[tuple[str, ...], list[Path]], parts: tuple[str, ...]) -> list[Path]:
    return next((index[ending] for ending in endings(parts) if ending in index), [])
