"""Whether two runtimes gave the same results, up to rounding and to the choices that rounding decides."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acclimate.errors import AcclimateError

_SCORE_SHARE = 5e-3
_BOX_PIXELS = 0.25
# Below this, float32 has few digits left, and runtimes differ in where they round to zero.
_SMALLEST_SCORE = 1e-30
_TIE_SHARE = 1e-5
# Where rounding decides which of two boxes survives suppression, each side is left with one that the other lacks.
_ODD_ONES, _ODD_SHARE = 2, 0.1


class Disagreement(AcclimateError):
    """The file does not do what the model does."""


class Found(NamedTuple):
    """`boxes` [n, 4] in the pixels of the resized image, where the tolerance applies; `scores` and `classes` [n]."""

    boxes: NDArray[np.floating]
    scores: NDArray[np.floating]
    classes: NDArray[np.int64]


@dataclass(frozen=True)
class Agreement:
    """Counts of results on both sides together: those with a counterpart, and those without one for no good reason."""

    same: int = 0
    different: int = 0

    def __add__(self, other: Agreement) -> Agreement:
        return Agreement(self.same + other.same, self.different + other.different)

    def require(self, place: str) -> None:
        if self.different > _ODD_ONES + _ODD_SHARE * self.same:
            total = self.same + self.different
            raise Disagreement(f"{self.different} of its and the model's {total} detections differ on {place}")


def same_scores(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.bool_]:
    return np.isclose(first, second, rtol=_SCORE_SHARE, atol=_SMALLEST_SCORE)


def agreement(first: Found, second: Found, threshold: float, most: int) -> Agreement:
    """Each side holds its best `most` detections that reach `threshold`."""
    return _sought(first, second, threshold, most) + _sought(second, first, threshold, most)


def _sought(own: Found, other: Found, threshold: float, most: int) -> Agreement:
    scored_alike = (own.classes[:, None] == other.classes) & same_scores(own.scores[:, None], other.scores)
    placed_alike = (np.abs(own.boxes[:, None] - other.boxes) <= _BOX_PIXELS).all(2)
    same = (scored_alike & placed_alike).any(1)
    cut = other.scores.min() if len(other.scores) == most else threshold
    at_cut = np.isclose(own.scores, cut, rtol=_TIE_SHARE, atol=_SMALLEST_SCORE)
    # A flat part of an image gives many boxes one score, and each runtime may keep others of them.
    tied = np.isclose(own.scores[:, None], own.scores, rtol=_TIE_SHARE, atol=0).sum(1) > 1
    excused = at_cut | (tied & scored_alike.any(1))
    return Agreement(int(same.sum()), int((~same & ~excused).sum()))
