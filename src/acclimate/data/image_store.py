"""Decoded images, and tiles of them, for training."""

import math
from functools import lru_cache
from threading import Lock

from PIL import Image

from acclimate.data.batch import resized_shape
from acclimate.data.images import decode
from acclimate.data.records import ImageSet
from acclimate.data.tiles import OPEN_VISITS, Shown, max_side_for
from acclimate.data.views import View, Window, resize

# A JPEG decodes faster at a fraction of its size. With this factor left to the filter that prediction uses, the pixels
# are nearly the same.
_LEFT_TO_RESIZING = 2


class ImageStore:
    """A set's images, decoded and shrunk to the largest training size. Those that fit the budget stay in memory.

    With a `tile`, images stay at their own size, and the tiles of the latest visits are kept beside the budget.
    """

    def __init__(
        self,
        images: ImageSet,
        image_size: int,
        max_side: int,
        cache_bytes: float,
        crop_share: float = 1,
        tile: int | None = None,
    ) -> None:
        self.images, self.image_size, self.max_side, self.tile = images, image_size, max_side, tile
        self._kept_side = round(image_size / crop_share)
        self._cache: dict[tuple[int, float], Image.Image] = {}
        self._room = cache_bytes
        self._visited = lru_cache(maxsize=2 * OPEN_VISITS)(lambda *visit: (Lock(), dict[Window, Image.Image]()))

    def load(self, shown: Shown, zoom: float = 1) -> Image.Image:
        """With enough pixels for a view that enlarges a part of it `zoom` times. That may be infinite."""
        if not shown.visit:
            return self._whole(shown.image, zoom)
        lock, tiles = self._visited(shown.image, shown.visit, zoom)
        with lock:  # Other workers wait for this decoding, and do not repeat it.
            if not tiles:
                image, size = self._whole(shown.image, zoom=math.inf), self.images.sizes[shown.image]
                for window in shown.visit:
                    view = View(size, window, self._kept_shape((window.height, window.width), zoom), False, None)
                    tiles[window] = Image.fromarray(view.pixels(image))
        return tiles[shown.window]

    def _kept_shape(self, shape: tuple[int, int], zoom: float) -> tuple[int, int]:
        max_side = max_side_for(shape, self._kept_side, self.max_side, self.tile)
        height, width = resized_shape(shape, self._kept_side, max_side)
        return shape if height * zoom >= shape[0] else (round(height * zoom), round(width * zoom))

    def _whole(self, index: int, zoom: float) -> Image.Image:
        if (index, zoom) in self._cache:
            return self._cache[index, zoom]
        height, width = self.images.sizes[index].tolist()
        kept = self._kept_shape((height, width), zoom)
        image = decode(self.images.paths[index], reduce_by=height / kept[0] / _LEFT_TO_RESIZING)
        if kept[0] < height:
            image = resize(image, kept)
        self._room -= 4 * image.height * image.width
        if self._room >= 0:
            self._cache[index, zoom] = image
        return image
