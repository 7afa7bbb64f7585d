"""How far boxes overlap. Boxes are (x1, y1, x2, y2) in the last axis, and the other axes broadcast."""

import numpy as np
from numpy.typing import NDArray


def iou(
    boxes: NDArray[np.float64], others: NDArray[np.float64], is_region: NDArray[np.bool_] | bool = False
) -> NDArray[np.float64]:
    """Where the other box `is_region`, such as a crowd, it is the share of the first box that lies inside instead."""
    sides = np.minimum(boxes[..., 2:], others[..., 2:]) - np.maximum(boxes[..., :2], others[..., :2])
    shared = sides[..., 0].clip(0) * sides[..., 1].clip(0)
    whole = np.where(is_region, _area(boxes), _area(boxes) + _area(others) - shared)
    return np.divide(shared, whole, out=np.zeros(shared.shape), where=shared > 0)


def _area(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
