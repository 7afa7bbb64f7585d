"""How far boxes overlap. A box is (x1, y1, x2, y2), along the last axis."""

import numpy as np
from numpy.typing import NDArray


def iou(boxes: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """The other axes broadcast. A box without area overlaps nothing."""
    (x1, y1, x2, y2), (left, top, right, bottom) = (np.moveaxis(of, -1, 0).copy() for of in (boxes, others))
    widths, heights = np.minimum(x2, right) - np.maximum(x1, left), np.minimum(y2, bottom) - np.maximum(y1, top)
    shared = widths.clip(0) * heights.clip(0)
    union = (x2 - x1) * (y2 - y1) + (right - left) * (bottom - top) - shared
    return np.divide(shared, union, out=np.zeros(shared.shape), where=shared > 0)


def close_pairs(
    boxes: NDArray[np.float64], others: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """For each pair with an IoU above a half: its row in `boxes` [n, 4], its row in `others` [m, 4], and that IoU."""
    # Such a box has its centre in the other, which is far quicker to tell than the IoU of every pair.
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T[..., None]
    left, top, right, bottom = others.T.copy()
    first, second = np.nonzero((left < x) & (x < right) & (top < y) & (y < bottom))
    overlaps = iou(boxes[first], others[second])
    is_close = overlaps > 0.5
    return first[is_close], second[is_close], overlaps[is_close]
