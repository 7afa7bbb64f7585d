"""What the rules know of the source's boxes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from acclimate.data.records import LabelledSet

SMALL_BOX_PERCENTILE = 10


@dataclass(frozen=True)
class BoxFacts:
    """`extents` [boxes, 2] are the widths and heights, after resizing, of the boxes that are trained on.

    `crowd` is the most of them in one image.
    """

    extents: np.ndarray
    crowd: int

    @classmethod
    def of(cls, source: LabelledSet, short_side: float, max_side: float) -> Self:
        sizes, owners, used = source.images.sizes, source.owners(), ~source.ignored
        scales = np.minimum(short_side / sizes.min(1), max_side / sizes.max(1))[owners]
        extents = (source.boxes[:, 2:] - source.boxes[:, :2]) * scales[:, None]
        return cls(extents[used], int(np.bincount(owners[used]).max()))

    @property
    def sides(self) -> np.ndarray:
        """The root of each area."""
        return np.sqrt(self.extents.prod(1))
