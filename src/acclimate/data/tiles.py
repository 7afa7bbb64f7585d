"""The tiles that training cuts from large images, and their order.

Decoding a large image costs far more than a tile does, so each decoding is a visit that cuts several. A few visits
take turns, so that a batch still mixes images.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acclimate.data.records import LabelledSet
from acclimate.data.views import Corners, Window

OPEN_VISITS = 8
# Images this many times the size of those that a model learned from probably show more, and not the same larger.
FAR_LARGER = 2.5
_TILES_A_VISIT = 16
# Where objects are rare, most tiles would show none. This share of those moves to an object of the same image.
_EMPTY_TILES_MOVED = 0.5
_SMALLEST_PART, _SMALLEST_PART_OF_TILE = 0.3, 0.2


class Shown(NamedTuple):
    """What a view is taken from: an image's `window`, which is a tile of a `visit`, or else all of it."""

    image: int
    window: Window
    visit: tuple[Window, ...] = ()


def grid_of(sizes: NDArray[np.int64], tile: int) -> NDArray[np.int64]:
    """The rows and columns [images, 2] of tiles that cover each image once."""
    return -(-sizes // tile)


def max_side_for(shape: Sequence[int], image_size: int, max_side: int, tile: int | None) -> int:
    """The limit on a window's long side that scales it like a whole tile, even if it is smaller than one."""
    if not tile or min(shape) >= tile:
        return max_side
    return min(max_side, max(1, round(image_size * max(shape) / tile)))


class TileEpoch:
    """One tile near each cell of each image's grid, in a random order."""

    def __init__(
        self, sizes: NDArray[np.int64], labels: LabelledSet | None, tile: int, random: np.random.Generator
    ) -> None:
        grids = grid_of(sizes, tile)
        counts = grids.prod(1)
        self._images = images = np.repeat(np.arange(len(sizes)), counts)
        slots = np.arange(len(images)) - (counts.cumsum() - counts)[images]
        cells = np.lexsort((random.random(len(images)), images))
        places = np.stack(np.divmod(slots[cells], grids[images, 1]), 1) + random.random((len(images), 2))
        centres = places * (sizes / grids)[images]
        self._extents = np.minimum(sizes, tile)[images]
        if labels is not None:
            used = ~labels.ignored
            objects = np.bincount(labels.owners()[used], minlength=len(sizes))
            is_empty = ~np.isin(cells, cells_of_boxes(labels, tile)[used]) & (objects[images] > 0)
            moved = np.flatnonzero(is_empty & (random.random(len(images)) < _EMPTY_TILES_MOVED))
            chosen = (objects.cumsum() - objects)[images[moved]] + random.integers(objects[images[moved]])
            centres[moved] = _centres(labels.boxes[used][chosen]) + random.uniform(-0.4, 0.4, (len(moved), 2)) * tile
        self._starts = (centres - self._extents / 2).round().astype(np.int64).clip(0, sizes[images] - self._extents)

        is_first = slots % _TILES_A_VISIT == 0
        self._visits, self._firsts = is_first.cumsum() - 1, np.append(np.flatnonzero(is_first), len(images))
        progress = (slots % _TILES_A_VISIT + random.random(len(images))) / np.diff(self._firsts)[self._visits]
        self._order = np.argsort(random.permutation(is_first.sum())[self._visits] + OPEN_VISITS * progress)

    def __getitem__(self, place: int) -> Shown:
        row = self._order[place]
        first, stop = self._firsts[self._visits[row] :][:2]
        windows = tuple(Window(*of) for of in np.hstack([self._starts[first:stop], self._extents[first:stop]]).tolist())
        return Shown(int(self._images[row]), windows[row - first], windows)


def cells_of_boxes(labels: LabelledSet, tile: int) -> NDArray[np.int64]:
    """The cell that holds each box's centre, counted through all the images' grids, row by row."""
    sizes, owners = labels.images.sizes, labels.owners()
    grids = grid_of(sizes, tile)
    rows, columns = (_centres(labels.boxes) * (grids / sizes)[owners]).astype(np.int64).T
    return np.append(0, grids.prod(1).cumsum())[owners] + rows * grids[owners, 1] + columns


def _centres(boxes: Corners) -> NDArray[np.float64]:
    """[n, 2]: y and x."""
    return (boxes[:, [1, 0]] + boxes[:, [3, 2]]) / 2


def cut_to(window: Window, boxes: Corners) -> tuple[Corners, NDArray[np.bool_]]:
    """Boxes [n, 4] in a tile's own pixels, and which show enough there to be taught. A sliver of an object does not."""
    extent = np.array([window.width, window.height])
    cut = (boxes - np.tile(window.box[:2], 2)).clip(0, np.tile(extent, 2))
    enough = np.minimum(_SMALLEST_PART * (boxes[:, 2:] - boxes[:, :2]), _SMALLEST_PART_OF_TILE * extent)
    return cut, (cut[:, 2:] - cut[:, :2] >= enough).all(1)
