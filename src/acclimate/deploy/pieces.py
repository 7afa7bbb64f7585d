"""From images to what a network is given: each image, or each of its tiles, resized and batched."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image

from acclimate.data.batch import Images, canvas_for, resized_shape
from acclimate.data.images import decode
from acclimate.data.prefetching import prefetched
from acclimate.data.tiles import max_side_for
from acclimate.data.views import Window, resize
from acclimate.errors import InputError
from acclimate.hardware import usable_cores
from acclimate.models.info import Preprocessing

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray

_BATCH_PIXELS = {"cpu": 2**19, "cuda": 2**22}
# How many batches' worth of images wait together, so that those of one shape find each other.
_SORTED_BATCHES = 8
_OVERLAP = 0.25


@dataclass(frozen=True, eq=False)
class Piece:
    """The resized `pixels` [h, w, 3] of a `window` of an image, whose upright height and width are `size`."""

    pixels: NDArray[np.uint8 | np.float32]
    canvas: tuple[int, int]
    window: Window
    size: tuple[int, int]
    path: Path | None

    @property
    def is_last(self) -> bool:
        return self.window.box[2:] == self.size[::-1]


def resized(image: Image.Image, rules: Preprocessing, tile: int | None = None) -> NDArray[np.uint8 | np.float32]:
    """[h, w, 3], from 0 to 255. torchvision's detectors round sizes down, and neither antialias nor round pixels."""
    shape, side = (image.height, image.width), rules.image_size
    if rules.crop_share is not None:
        return np.asarray(_centre(image, round(side / rules.crop_share), side))
    max_side = max_side_for(shape, side, rules.max_side, tile)
    if rules.resize == "pillow-bilinear":
        return np.asarray(resize(image, resized_shape(shape, side, max_side)))
    scale = min(side / min(shape), max_side / max(shape))
    pixels = torch.from_numpy(np.array(image, np.float32))[None].permute(0, 3, 1, 2)
    scaled = F.interpolate(pixels, [max(1, int(extent * scale)) for extent in shape], mode="bilinear")
    return scaled[0].permute(1, 2, 0).numpy()


def _centre(image: Image.Image, short_side: int, side: int) -> Image.Image:
    """The centre square of the resized image. The rest, which a thin strip would make huge, is never computed."""
    height, width = resized_shape((image.height, image.width), short_side, short_side * math.prod(image.size))
    left, top = (width - side) // 2, (height - side) // 2
    x1, x2 = (x * image.width / width for x in (left, left + side))
    y1, y2 = (y * image.height / height for y in (top, top + side))
    return image.resize((side, side), Image.Resampling.BILINEAR, (x1, y1, x2, y2))


def pieces_of(images: Iterable[ImageLike], rules: Preprocessing, tile: int | None) -> Iterator[Piece | InputError]:
    """In order. An image that cannot be read gives its error instead."""
    # An image that is to be tiled waits at its full size, so only one is decoded ahead.
    for pieces in prefetched(partial(_open, rules, tile), images, workers=1 if tile else min(8, usable_cores())):
        yield from pieces


def _open(rules: Preprocessing, tile: int | None, source: ImageLike) -> Iterable[Piece | InputError]:
    image = Path(source) if isinstance(source, str | os.PathLike) else source
    try:
        upright = decode(image)
    except InputError as error:
        return [InputError(str(error))]  # Its traceback would keep the image's buffers alive.
    size, path = (upright.height, upright.width), image if isinstance(image, Path) else None
    if tile and max(size) <= tile and rules.tile is None:
        tile = None  # There is nothing to cut, and the model has learned from whole images.

    def piece(part: Image.Image, window: Window) -> Piece:
        pixels = resized(part, rules, tile)
        return Piece(pixels, canvas_of(pixels.shape[:2], rules), window, size, path)

    if not tile or max(size) <= tile:
        return [piece(upright, Window(0, 0, *size))]
    return (piece(upright.crop(window.box), window) for window in tile_windows(size, tile))


def tile_windows(size: tuple[int, int], tile: int) -> Iterator[Window]:
    """Row by row, spread evenly, and overlapping by at least a quarter. No tile reaches past the image."""

    def starts(extent: int) -> list[int]:
        spare = max(0, extent - tile)
        return np.linspace(0, spare, 1 + math.ceil(spare / (tile * (1 - _OVERLAP)))).round().astype(int).tolist()

    for top, left in product(*map(starts, size)):
        yield Window(top, left, min(tile, size[0]), min(tile, size[1]))


def canvas_of(shape: Sequence[int], rules: Preprocessing) -> tuple[int, int]:
    if rules.crop_share is not None:
        return shape[0], shape[1]
    shape = (rules.max_side, rules.max_side) if rules.canvas == "square" else shape
    return canvas_for([shape]) if rules.canvas == "multiple-of-32" else canvas_for([shape], multiple=1)


def rounds(pieces: Iterable[Piece | InputError], device: torch.device) -> Iterator[list[Piece | InputError]]:
    """The pieces in order, a bounded number of pixels at a time."""
    waiting, pixels = [], 0
    for piece in pieces:
        waiting.append(piece)
        pixels += math.prod(piece.canvas) if isinstance(piece, Piece) else 0
        if pixels >= _SORTED_BATCHES * _BATCH_PIXELS[device.type]:
            yield waiting
            waiting, pixels = [], 0
    yield waiting


def batches(pieces: Iterable[Piece], device: torch.device) -> Iterator[list[Piece]]:
    """Only pieces that need the same canvas share a batch, since padding would change their results."""
    by_canvas = defaultdict(list)
    for piece in pieces:
        by_canvas[piece.canvas].append(piece)
    for canvas, alike in by_canvas.items():
        size = max(1, _BATCH_PIXELS[device.type] // math.prod(canvas))
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def stacked(batch: Sequence[Piece], device: torch.device) -> Images:
    return Images.stack([piece.pixels for piece in batch], batch[0].canvas).to(device)
