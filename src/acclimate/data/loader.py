"""Endless shuffled streams of weak views.

What a step holds follows from the seed and the step's number alone. So the data position needs no saving, and neither
the number of workers nor the split over devices can change it. Workers are threads: Pillow releases the interpreter
lock while it decodes and resizes, and threads share one copy of the annotations and of the image cache.
"""

import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from acclimate.config import Augment
from acclimate.data.batch import CANVAS_MULTIPLE, Batch, Boxes, Images, LabelledBatch, canvas_for, resized_shape
from acclimate.data.images import decode
from acclimate.data.records import ImageSet, LabelledSet

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Generator[Result, None, None]:
    """`map(work, items)`, with a bounded number of results made ahead in threads."""
    if workers == 0:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def resize(image: Image.Image, shape: tuple[int, int]) -> Image.Image:
    """To (height, width), with the antialiased bilinear filter that training and prediction share."""
    return image.resize(shape[::-1], Image.Resampling.BILINEAR)


def training_sizes(image_size: int, augment: Augment) -> list[int]:
    """Short sides from about 78% of `image_size` up, in steps of 32: the paper's 800 to 1024, to scale."""
    smaller = round(image_size * 224 / 1024 / CANVAS_MULTIPLE) if augment.multi_scale else 0
    return [image_size - CANVAS_MULTIPLE * steps for steps in range(smaller + 1)]


class ImageStore:
    """A set's images, decoded and shrunk to the largest training size. Those that fit the budget stay in memory."""

    def __init__(self, images: ImageSet, image_size: int, max_side: int, cache_bytes: float) -> None:
        self.images, self.image_size, self.max_side = images, image_size, max_side
        self._cache: dict[int, Image.Image] = {}
        self._room = cache_bytes

    def shape(self, index: int, short_side: int) -> tuple[int, int]:
        return resized_shape(self.images.sizes[index].tolist(), short_side, self.max_side)

    def load(self, index: int) -> Image.Image:
        if index in self._cache:
            return self._cache[index]
        image = decode(self.images.paths[index])
        largest = self.shape(index, self.image_size)
        if largest[0] < image.height:
            image = resize(image, largest)
        self._room -= 4 * image.height * image.width
        if self._room >= 0:
            self._cache[index] = image
        return image


@dataclass(frozen=True)
class Stream:
    """`batch_size` images a step, over all devices. `name` tells the random draws of streams apart."""

    name: str
    store: ImageStore
    labels: LabelledSet | None
    batch_size: int
    augment: Augment
    seed: int

    def batches(self, first_step: int, share: slice, workers: int) -> Generator[Batch, None, None]:
        return prefetched(lambda step: self.batch(step, share), count(first_step), workers)

    def batch(self, step: int, share: slice = slice(None)) -> Batch:
        """One device's share of a step. Its canvas is that of the whole step, since padding reaches the losses."""
        random = self._random(0, step)
        # One size for the step, not one for each image, so that no work goes into padding.
        short_side = int(random.choice(training_sizes(self.store.image_size, self.augment)))
        flips = (random.random(self.batch_size) < 0.5) & self.augment.flip
        seeds = torch.from_numpy(random.integers(2**32, size=self.batch_size))
        indices = self._indices(step)
        shapes = [self.store.shape(index, short_side) for index in indices]
        views = list(zip(indices, shapes, flips, strict=True))[share]

        images = Images.stack([self._pixels(*view) for view in views], canvas_for(shapes))
        if self.labels is None:
            return Batch(images, seeds[share])
        corners, classes = zip(*(_boxes(self.labels, *view) for view in views), strict=True)
        return LabelledBatch(images, seeds[share], Boxes.stack(corners, classes))

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(self.name.encode()), *key])

    def _indices(self, step: int) -> list[int]:
        size = len(self.store.images)
        epochs, places = np.divmod(step * self.batch_size + np.arange(self.batch_size), size)
        orders = {epoch: self._random(1, epoch).permutation(size) for epoch in set(epochs.tolist())}
        return [int(orders[epoch][place]) for epoch, place in zip(epochs.tolist(), places, strict=True)]

    def _pixels(self, index: int, shape: tuple[int, int], flip: bool) -> NDArray[np.uint8]:
        image = resize(self.store.load(index), shape)
        return np.asarray(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else image)


def _boxes(
    labels: LabelledSet, index: int, shape: tuple[int, int], flip: bool
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Corners in the resized and flipped image, and classes. Crowd regions are left out."""
    rows = labels.rows(index)
    corners = labels.boxes[rows] * np.tile((shape / labels.images.sizes[index])[::-1], 2)
    if flip:
        corners[:, [0, 2]] = shape[1] - corners[:, [2, 0]]
    keep = ~labels.ignored[rows] & (corners[:, 2:] - corners[:, :2] > 1e-3).all(1)
    return corners[keep], labels.classes[rows][keep]
