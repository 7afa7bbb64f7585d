"""How far boxes overlap. Boxes are (x1, y1, x2, y2) in the last axis, and the other axes broadcast."""

import numpy as np
from numpy.typing import NDArray


def iou(boxes: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    sides = np.minimum(boxes[..., 2:], others[..., 2:]) - np.maximum(boxes[..., :2], others[..., :2])
    shared = sides[..., 0].clip(0) * sides[..., 1].clip(0)
    return np.divide(shared, _area(boxes) + _area(others) - shared, out=np.zeros(shared.shape), where=shared > 0)


def _area(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
