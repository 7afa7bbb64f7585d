"""Images and boxes in the small form that a page embeds."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acclimate.data.images import decode, open_image
from acclimate.data.views import Window
from acclimate.reporting.evidence import Mark, Picture

MOST_BOXES = 600
LONGEST_SIDE = {"detection": 720, "classification": 240}


def middle(size: Sequence[int], tile: int | None = None) -> Window:
    """The whole image of this height and width, or with a `tile` the one in its middle."""
    height, width = (min(side, tile or side) for side in size)
    return Window((size[0] - height) // 2, (size[1] - width) // 2, height, width)


def middle_of(path: Path, tile: int | None, enough: int | None = None) -> Image.Image:
    """A whole JPEG is decoded at a fraction of its size, if that leaves `enough` pixels a side."""
    with open_image(path) as opened:
        if enough and not tile:
            opened.draft(None, (enough, enough))
        image = decode(opened)
    return image.crop(middle((image.height, image.width), tile).box)


def picture_of(image: Image.Image, longest_side: int) -> Picture:
    image.thumbnail((longest_side, longest_side))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=78)
    return Picture(jpeg=base64.b64encode(file.getvalue()).decode(), width=image.width, height=image.height)


def marks(boxes: NDArray, classes: NDArray, scores: NDArray, shown: Window) -> list[Mark]:
    """The best of the `boxes` [n, 4] that reach into the part of their image that is shown."""
    corners = 1000 * (boxes - np.tile((shown.left, shown.top), 2)) / np.tile((shown.width, shown.height), 2)
    inside = np.flatnonzero(((corners[:, :2] < 1000) & (corners[:, 2:] > 0)).all(1) & np.isfinite(scores))
    best = inside[np.argsort(-scores[inside], kind="stable")[:MOST_BOXES]]
    columns = corners[best].clip(0, 1000).round().astype(int), classes[best], scores[best].astype(float).round(6)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [(x1, y1, x2, y2, index, score) for (x1, y1, x2, y2), index, score in rows]
