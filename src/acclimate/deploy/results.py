"""What a model says of one image."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Detections:
    """One image's detections, best first.

    `boxes` [n, 4] are (x1, y1, x2, y2) in the pixels of the upright original, whose height and width are `size`.
    `classes` [n] index `Model.classes`, and `names` are their names. `path` is None for an image passed in memory.
    """

    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    classes: NDArray[np.int64]
    names: tuple[str, ...]
    path: Path | None
    size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.scores)

    def above(self, threshold: float) -> Self:
        """Those that score at least `threshold`."""
        kept = self.scores >= threshold
        names = self.names[: kept.sum()]
        return replace(self, boxes=self.boxes[kept], scores=self.scores[kept], classes=self.classes[kept], names=names)


@dataclass(frozen=True, eq=False)
class Classification(Detections):
    """A classifier's result. Its one detection is the whole image. `probabilities` has every class, by name."""

    probabilities: dict[str, float]

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def score(self) -> float:
        return float(self.scores[0])

    def __repr__(self) -> str:
        return f"Classification(name={self.name!r}, score={self.score:.4f}, path={self.path!r})"
