"""Synthetic images whose sizes differ from the traced one in every way that a graph can get wrong."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]

# Height and width: wide, tall, tiny, a strip whose coarse maps have one row, and large.
SHAPES = ((301, 467), (613, 290), (19, 14), (41, 1500), (2203, 2411))
_RECTANGLES = 12


def probe(shape: tuple[int, int]) -> Pixels:
    """Rectangles under noise, which leaves no two places alike."""
    random = np.random.default_rng(shape)
    pixels = np.full((*shape, 3), 96, np.uint8)
    for _ in range(_RECTANGLES):
        (top, left), (height, width) = random.integers(shape), 1 + random.integers(shape) // 3
        pixels[top : top + height, left : left + width] = random.integers(192, size=3)
    return pixels + random.integers(64, size=pixels.shape, dtype=np.uint8)
