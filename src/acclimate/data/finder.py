"""Finding the image that a label file means, when the path that it gives is stale."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.parse import unquote

from acclimate.data.endings import EndingIndex, Parts, name_parts
from acclimate.data.folders import data_set_folder, fold, is_image, is_image_folder, is_label_folder, list_files
from acclimate.data.messages import some
from acclimate.data.splits import Split, split_of_folders


class ImageFinder:
    """Searches the images under a folder. Unless its `files` are given, the folder is listed on first need."""

    def __init__(self, folder: Path, files: Sequence[Path] | None = None) -> None:
        self.folder = folder
        self._files = files

    @cached_property
    def images(self) -> list[Path]:
        return list(filter(is_image, self._files or list_files(self.folder, skip_unreadable=True)))

    def by_name(self, name: str, split: Split | None = None) -> Path | None:
        """The image with this base name. Of several, the one whose folders agree best, then the one in `split`.

        Raises ValueError if that leaves more than one.
        """
        for spelling in (name, unquote(name.rpartition("?d=")[2])):  # Label Studio writes URLs.
            if candidates := self._of_split(self._by_name.closest(name_parts(spelling)), split):
                return only_candidate(name, candidates)
        return None

    def by_ending(self, name: str, split: Split | None = None) -> list[Path]:
        """The images whose paths end with all of this name."""
        return self._of_split(self._by_name.ending_with(name_parts(name)), split)

    def by_stem(self, label_file: Path) -> list[Path]:
        """The images named like a label file, in the folders that mirror its own best."""
        candidates = self._by_stem.closest((*_mirrored(self._folders_of(label_file)), fold(label_file.stem)))
        beside = [path for path in candidates if path.parts[:-1] == label_file.parts[:-1]]
        return beside or self._of_split(candidates, self.split_of(label_file))

    def split_of(self, path: Path) -> Split | None:
        return split_of_folders(self._folders_of(path))

    def _folders_of(self, path: Path) -> Parts:
        return path.parts[len(self.folder.parts) : -1]

    def _of_split(self, candidates: list[Path], split: Split | None) -> list[Path]:
        """Splits often reuse file names, so where this one has images of its own, another's namesake is not taken."""
        if split is None or split not in self._splits:
            return candidates
        own = [path for path in candidates if self.split_of(path) == split]
        return own or [path for path in candidates if self.split_of(path) is None]

    @cached_property
    def _splits(self) -> set[Split | None]:
        return {self.split_of(path) for path in self.images}

    @cached_property
    def _by_name(self) -> EndingIndex[Path]:
        depth = len(self.folder.parts) - 1
        return EndingIndex((tuple(map(fold, path.parts[depth:])), path) for path in self.images)

    @cached_property
    def _by_stem(self) -> EndingIndex[Path]:
        # Tools name the labels of `a.jpg` either `a.xml` or `a.jpg.xml`.
        return EndingIndex(
            ((*_mirrored(self._folders_of(path)), fold(name)), path)
            for path in self.images
            for name in (path.stem, path.name)
        )


def finder_for(path: Path, files: Sequence[Path] = ()) -> ImageFinder:
    """Where to look for images, given the path that the user passed and, for a folder, the files under it."""
    if any(map(is_image, files)):
        return ImageFinder(path, files)
    return ImageFinder(data_set_folder(path if path.is_dir() else path.parent))


def only_candidate(name: str, candidates: list[Path]) -> Path:
    if len(candidates) > 1:
        raise ValueError(
            f"the image '{name}' is ambiguous: it could be {some(candidates)}. "
            "Give its path within the data set, or remove the other files."
        )
    return candidates[0]


@lru_cache(maxsize=1024)
def _mirrored(folders: Parts) -> Parts:
    """The folders that an image and its label file share: all but such as `images` and `labels`. `/` is the top."""
    return "/", *(fold(name) for name in folders if not is_label_folder(name) and not is_image_folder(name))
