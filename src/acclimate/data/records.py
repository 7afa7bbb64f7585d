"""The records that every reader gives and everything else consumes.

They are columns of arrays, not an object per box, so that a million boxes cost tens of megabytes.
Boxes are continuous (x1, y1, x2, y2) in the pixels of the upright, unresized image.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # Importing the settings would slow the start of `check`, which needs none.
    from acclimate.config import Task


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

    def take(self, indices: Sequence[int]) -> ImageSet:
        return ImageSet(
            tuple(self.paths[index] for index in indices),
            tuple(self.names[index] for index in indices),
            tuple(self.ids[index] for index in indices),
            self.sizes[list(indices)],
        )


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

    def owners(self) -> NDArray[np.int64]:
        """The index of each box's image, [boxes]."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def class_names(self) -> tuple[str, ...]:
        return tuple(category.name for category in self.categories)


@dataclass(frozen=True, eq=False)
class LabelledSet(BoxSet):
    """True boxes. `ignored` marks crowd regions and difficult objects: not trained on, and neutral in scoring.

    For classification each image has exactly one box, the whole image, so `classes` is [images].
    """

    ignored: NDArray[np.bool_]
    task: Task = "detection"

    @property
    def label_noun(self) -> str:
        """What a message calls the things that have a class."""
        return "images" if self.task == "classification" else "boxes"

    def boxes_per_class(self) -> NDArray[np.int64]:
        """How many boxes of each class count, [categories]. Ignored ones do not."""
        return np.bincount(self.classes[~self.ignored], minlength=len(self.categories))

    def names_with_boxes(self) -> list[str]:
        return [name for name, boxes in zip(self.class_names(), self.boxes_per_class(), strict=True) if boxes]

    def take(self, indices: Sequence[int]) -> LabelledSet:
        """These images, in this order, with their boxes and all the classes."""
        starts, lengths = self.offsets[list(indices)], np.diff(self.offsets)[list(indices)]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        return LabelledSet(
            self.images.take(indices),
            self.categories,
            offsets,
            self.boxes[rows],
            self.classes[rows],
            self.ignored[rows],
            self.task,
        )

    def without_empty_images(self) -> LabelledSet:
        """An image with nothing but crowd regions counts as empty."""
        return self.take(np.unique(self.owners()[~self.ignored]).tolist())


@dataclass(frozen=True, eq=False)
class Predictions(BoxSet):
    """Detected boxes, each with a score from 0 to 1."""

    scores: NDArray[np.float64]


def in_classes_of(boxes: BoxSet, other: BoxSet) -> NDArray[np.int64]:
    """For each of the boxes, the index of the other set's class of the same name, or -1."""
    index_of = {name: index for index, name in enumerate(other.class_names())}
    return np.array([index_of.get(name, -1) for name in boxes.class_names()], np.int64)[boxes.classes]


def pooled(a: LabelledSet, b: LabelledSet) -> LabelledSet:
    """The images of `a`, then those of `b`, numbered anew. The classes are those of `a`, and are matched by name.

    Boxes of `b` whose class `a` lacks are left out, and for classification so are their images.
    """
    classes = in_classes_of(b, a)
    kept = classes >= 0
    _, offsets = group_by_image(b.owners()[kept], len(b))
    images = ImageSet(
        a.images.paths + b.images.paths,
        a.images.names + b.images.names,
        tuple(range(1, len(a) + len(b) + 1)),
        np.concatenate([a.images.sizes, b.images.sizes]),
    )
    joined = LabelledSet(
        images,
        a.categories,
        np.concatenate([a.offsets, a.offsets[-1] + offsets[1:]]),
        np.concatenate([a.boxes, b.boxes[kept]]),
        np.concatenate([a.classes, classes[kept]]),
        np.concatenate([a.ignored, b.ignored[kept]]),
        a.task,
    )
    return joined.without_empty_images() if a.task == "classification" else joined


def group_by_image(owners: NDArray[np.int64], image_count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """From each box's image index, the order that groups the boxes by image, and the `offsets` of that order."""
    offsets = np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=image_count))])
    return np.argsort(owners, kind="stable"), offsets
