"""The records that every reader gives and everything else consumes.

They are columns of arrays, not an object per box, so that a million boxes cost tens of megabytes.
Boxes are continuous (x1, y1, x2, y2) in the pixels of the upright, unresized image.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Category:
    """A class, with the id that the user's file gave it."""

    name: str
    id: int | str


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Images without labels. There is no label field, so that none can leak into adaptation.

    `names` and `ids` are what an output file calls each image. `sizes` is [images, 2]: upright height, width.
    """

    paths: tuple[Path, ...]
    names: tuple[str, ...]
    ids: tuple[int | str, ...]
    sizes: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.paths)


@dataclass(frozen=True, eq=False)
class BoxSet:
    """Images with boxes. Image i owns the rows `offsets[i]:offsets[i + 1]` of every column.

    `boxes` is [boxes, 4]; `classes` indexes `categories`.
    """

    images: ImageSet
    categories: tuple[Category, ...]
    offsets: NDArray[np.int64]
    boxes: NDArray[np.float64]
    classes: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.images)

    def rows(self, image: int) -> slice:
        return slice(int(self.offsets[image]), int(self.offsets[image + 1]))


@dataclass(frozen=True, eq=False)
class LabelledSet(BoxSet):
    """True boxes. `ignored` marks crowd regions and difficult objects: not trained on, and neutral in scoring."""

    ignored: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Predictions(BoxSet):
    """Detected boxes, each with a score from 0 to 1."""

    scores: NDArray[np.float64]
