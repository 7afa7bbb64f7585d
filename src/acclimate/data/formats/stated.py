"""What a reader of predictions gives: boxes as the file states them, not yet matched with any images."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acclimate.data.geometry import Box


@dataclass
class Stated:
    """`images` are names, `image_ids` the file's own ids as text, and `sizes` the (height, width) that it declares.

    `classes` are names with the file's ids. Without `lists_all`, an image in which nothing was found is not listed.
    """

    path: Path
    images: list[str]
    classes: list[tuple[str, int | str | None]]
    image_ids: list[str] | None = None
    sizes: list[tuple[int, int] | None] | None = None
    lists_all: bool = True
    _values: array[float] = field(default_factory=lambda: array("d"))

    def add(self, image: int, category: int, score: float, box: Box = (0, 0, 0, 0)) -> None:
        """`image` and `category` are places in `images` and `classes`. A classifier gives no box."""
        self._values.extend((image, category, score, *box))

    def columns(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
        """The images [n], categories [n], scores [n] and boxes [n, 4] that were added."""
        table = np.asarray(self._values).reshape(-1, 7)
        return table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2], table[:, 3:]

    def class_names(self) -> list[str]:
        return [name for name, _ in self.classes]


def places(keys: Iterable[str]) -> dict[str, int]:
    """The distinct keys, numbered in the order of their first appearance."""
    return {key: place for place, key in enumerate(dict.fromkeys(keys))}
