"""The box arithmetic of reading. A box is (x1, y1, x2, y2), with y pointing down."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]


def enclose(points: Sequence[float]) -> Box:
    """The box around the points x, y, x, y, ..."""
    xs, ys = points[0::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def centred(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def enclose_turned(box: Box, degrees: float) -> Box:
    """The box around `box` after a turn about its centre."""
    x1, y1, x2, y2 = box
    width, height = x2 - x1, y2 - y1
    if not degrees or min(width, height) <= 0:
        return box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    return centred((x1 + x2) / 2, (y1 + y2) / 2, width * cos + height * sin, width * sin + height * cos)


def turn_upright(
    boxes: NDArray[np.float64], orientations: NDArray[np.int64], sizes: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Move boxes [n, 4] from stored to upright pixels, given EXIF turns [n] from 5 to 8 and upright (height, width)."""
    x1, y1, x2, y2 = boxes[:, [1, 0, 3, 2]].T
    height, width = sizes.T
    x1, x2 = np.where(np.isin(orientations, (6, 7)), (width - x2, width - x1), (x1, x2))
    y1, y2 = np.where(np.isin(orientations, (7, 8)), (height - y2, height - y1), (y1, y2))
    return np.stack([x1, y1, x2, y2], axis=1)


def corner_and_size(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Boxes [n, 4] as COCO's (x, y, width, height)."""
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)
