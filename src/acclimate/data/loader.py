"""Endless shuffled streams of weak views.

What a step holds follows from the seed and the step's number alone. So the data position needs no saving, and neither
the number of workers nor the split over devices can change it. Workers are threads: Pillow releases the interpreter
lock while it decodes and resizes, and threads share one copy of the annotations and of the image cache.
"""

import math
import zlib
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count

import numpy as np
import torch
from numpy.typing import NDArray

from acclimate.config import Augment
from acclimate.data.batch import CANVAS_MULTIPLE, Batch, Boxes, Images, LabelledBatch, canvas_for, resized_shape
from acclimate.data.image_store import ImageStore
from acclimate.data.prefetching import prefetched
from acclimate.data.records import LabelledSet
from acclimate.data.tiles import Shown, TileEpoch, cut_to, grid_of, max_side_for
from acclimate.data.views import Margins, View, Window


def training_sizes(image_size: int, augment: Augment) -> list[int]:
    """Short sides from `image_size` down to about `augment.smallest_scale` of it, in steps of 32."""
    smaller = round(image_size * (1 - augment.smallest_scale) / CANVAS_MULTIPLE) if augment.multi_scale else 0
    return list(range(image_size, CANVAS_MULTIPLE - 1, -CANVAS_MULTIPLE)[: smaller + 1])


@dataclass(frozen=True)
class Stream:
    """`batch_size` images a step, over all devices. `name` tells the random draws of streams apart.

    `crop` adds UMT's crop and pad. `translated` holds copies of the images, in the same order and at any resolution.
    """

    name: str
    store: ImageStore
    labels: LabelledSet | None
    batch_size: int
    augment: Augment
    seed: int
    crop: bool = False
    translated: ImageStore | None = None

    def batches(self, first_step: int, share: slice, workers: int) -> Generator[Batch]:
        return prefetched(lambda step: self.batch(step, share), count(first_step), workers)

    def batch(self, step: int, share: slice = slice(None)) -> Batch:
        """One device's share of a step. Its canvas is that of the whole step, since padding reaches the losses."""
        random = self._random(0, step)
        # One size for the step, not one for each image, so that no work goes into padding.
        short_side = int(random.choice(training_sizes(self.store.image_size, self.augment)))
        flips = ((random.random(self.batch_size) < 0.5) & self.augment.flip).tolist()
        seeds = torch.from_numpy(random.integers(2**32, size=self.batch_size))
        shown = self._shown(step)
        views = [self._view(part.window, short_side, flip, random) for part, flip in zip(shown, flips, strict=True)]
        canvas = views[0].shape if self.augment.smallest_area else canvas_for([view.shape for view in views])
        own = list(zip(shown, views, strict=True))[share]

        images = self._images(self.store, own, canvas)
        translated = None if self.translated is None else self._images(self.translated, own, canvas)
        if self.labels is None:
            return Batch(images, seeds[share], translated=translated)
        corners, classes = zip(*(_boxes(self.labels, part, view) for part, view in own), strict=True)
        return LabelledBatch(images, seeds[share], Boxes.stack(corners, classes), translated=translated)

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(self.name.encode()), *key])

    def _shown(self, step: int) -> list[Shown]:
        sizes, tile = self.store.images.sizes, self.store.tile
        length = len(sizes) if tile is None else grid_of(sizes, tile).prod(1).sum()
        epochs, places = (of.tolist() for of in np.divmod(step * self.batch_size + np.arange(self.batch_size), length))
        if tile is not None:
            return [self._tile_epoch(epoch)[place] for epoch, place in zip(epochs, places, strict=True)]
        orders = {epoch: self._random(1, epoch).permutation(length) for epoch in set(epochs)}
        indices = (int(orders[epoch][place]) for epoch, place in zip(epochs, places, strict=True))
        return [Shown(index, Window(0, 0, *sizes[index].tolist())) for index in indices]

    @cached_property
    def _tile_epoch(self) -> Callable[[int], TileEpoch]:
        sizes, tile = self.store.images.sizes, self.store.tile
        assert tile is not None
        return lru_cache(maxsize=2)(lambda epoch: TileEpoch(sizes, self.labels, tile, self._random(1, epoch)))

    def _view(self, whole: Window, short_side: int, flip: bool, random: np.random.Generator) -> View:
        size, share = np.array([whole.height, whole.width]), self.augment.smallest_window
        if self.augment.smallest_area:
            window, shape = Window.draw_share(size, self.augment.smallest_area, random), (short_side, short_side)
        else:
            sides = self.augment.window_sides or ((np.ceil(share * size).astype(np.int64), size) if share < 1 else None)
            window = Window(0, 0, *size.tolist()) if sides is None else Window.draw(size, sides, random)
            max_side = max_side_for(size.tolist(), short_side, self.store.max_side, self.store.tile)
            shape = resized_shape((window.height, window.width), short_side, max_side)
        return View(size, window, shape, flip, Margins.draw(shape, random) if self.crop else None)

    def _images(self, store: ImageStore, views: list[tuple[Shown, View]], canvas: tuple[int, int]) -> Images:
        zoom = math.inf if self.augment.window_sides else 1 / self.augment.smallest_window
        return Images.stack([view.pixels(store.load(part, zoom)) for part, view in views], canvas)


def _boxes(labels: LabelledSet, shown: Shown, view: View) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Corners in the view, and classes. Crowd regions and boxes that the view does not show are left out."""
    rows = labels.rows(shown.image)
    boxes, is_taught = cut_to(shown.window, labels.boxes[rows]) if shown.visit else (labels.boxes[rows], True)
    corners = view.corners(boxes)
    keep = is_taught & ~labels.ignored[rows] & (corners[:, 2:] - corners[:, :2] > 1e-3).all(1)
    return corners[keep], labels.classes[rows][keep]
