"""What the writers share: the record that they take, where they may write, and a file that appears only whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from acclimate.data.label_files import read_head
from acclimate.errors import InputError
from acclimate.files import atomic_write


@dataclass(frozen=True, eq=False)
class ImageBoxes:
    """One image's rows of a `LabelledSet` or of `Predictions`. `index` is its place among the images to be written.

    `copy` is the path of the image's copy within an output folder.
    """

    index: int
    path: Path
    name: str
    id: int | str
    size: tuple[int, int]
    boxes: NDArray[np.float64]
    classes: NDArray[np.int64]
    scores: NDArray[np.float64] | None = None
    ignored: NDArray[np.bool_] | None = None
    copy: str | None = None


Write = Callable[[ImageBoxes], None]


def require_own_file(path: Path, option: str, is_ours: Callable[[bytes], object]) -> None:
    """Before any long work: a file may replace our own earlier output of its kind, told by its first bytes."""
    if path.is_dir():
        raise InputError(f"{option} {path} is a folder. Name a file in it.")
    if path.exists() and path.stat().st_size and not is_ours(read_head(path)):
        raise InputError(f"{option} {path} exists, and this command did not write it. Name a new file, or delete it.")
    if not next(folder for folder in path.absolute().parents if folder.exists()).is_dir():
        raise InputError(f"{option} {path} lies inside a file. Name another.")


def require_outside(option: str, folder: Path, images: Path, images_option: str = "") -> None:
    """Pictures that are written among the images would be taken for more of them, by this and any later command."""
    if folder.resolve().is_relative_to(images.resolve()):
        raise InputError(
            f"{option} {folder} lies in {images_option or images}, so its pictures would join those. Choose another."
        )


@contextmanager
def text_file(path: Path) -> Iterator[TextIO]:
    with (
        atomic_write(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file
