"""Decoded images, and tiles of them, for training."""

from functools import lru_cache
from threading import Lock

from PIL import Image

from acclimate.data.batch import resized_shape
from acclimate.data.images import decode
from acclimate.data.records import ImageSet
from acclimate.data.tiles import OPEN_VISITS, Shown, max_side_for
from acclimate.data.views import View, Window, resize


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
        self._cache: dict[tuple[int, bool], Image.Image] = {}
        self._room = cache_bytes
        self._visited = lru_cache(maxsize=2 * OPEN_VISITS)(lambda *visit: (Lock(), dict[Window, Image.Image]()))

    def load(self, shown: Shown, shrink: bool = True) -> Image.Image:
        if not shown.visit:
            return self._whole(shown.image, shrink)
        lock, tiles = self._visited(shown.image, shown.visit, shrink)
        with lock:  # Other workers wait for this decoding, and do not repeat it.
            if not tiles:
                image, size = self._whole(shown.image, shrink=False), self.images.sizes[shown.image]
                for window in shown.visit:
                    shape = window.height, window.width
                    view = View(size, window, min(shape, self._largest(shape)) if shrink else shape, False, None)
                    tiles[window] = Image.fromarray(view.pixels(image))
        return tiles[shown.window]

    def _largest(self, shape: tuple[int, int]) -> tuple[int, int]:
        return resized_shape(shape, self._kept_side, max_side_for(shape, self._kept_side, self.max_side, self.tile))

    def _whole(self, index: int, shrink: bool) -> Image.Image:
        if (index, shrink) in self._cache:
            return self._cache[index, shrink]
        image = decode(self.images.paths[index])
        largest = self._largest(self.images.sizes[index].tolist())
        if shrink and largest[0] < image.height:
            image = resize(image, largest)
        self._room -= 4 * image.height * image.width
        if self._room >= 0:
            self._cache[index, shrink] = image
        return image
