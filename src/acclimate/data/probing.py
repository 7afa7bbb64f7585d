"""Verifying image files before the long work, as cheaply as each format allows."""

import hashlib
import io
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile

from acclimate.data.images import UnreadableImageError, exif_orientation, is_plain_png, open_image

READING_THREADS = min(8, os.cpu_count() or 1)

_FILES_PER_TASK = 16
_SMALL_JPEG_BYTES = 2**15
_END_OF_JPEG = b"\xff\xd9"


class ImageFacts(NamedTuple):
    """A sound image file: its upright size, its EXIF turn (1 to 8) and a digest of its bytes."""

    height: int
    width: int
    orientation: int
    digest: bytes


class ImageProbe:
    """Verifies each file once, however many sets of a run it belongs to.

    With `sizes_only`, for work that needs no pixels, it reads headers alone, and every digest is empty.
    """

    def __init__(self, *, sizes_only: bool = False) -> None:
        self.sizes_only = sizes_only
        self.facts: dict[Path, ImageFacts] = {}
        self.failures: dict[Path, str] = {}

    def visit(self, paths: Iterable[Path]) -> None:
        """Put each path into `facts`, or into `failures` with a message. An image past the limit raises at once."""
        new = [path for path in dict.fromkeys(paths) if path not in self.facts and path not in self.failures]
        tasks = [new[start : start + _FILES_PER_TASK] for start in range(0, len(new), _FILES_PER_TASK)]
        with ThreadPoolExecutor(READING_THREADS) as pool:
            list(pool.map(self._visit_each, tasks))

    def _visit_each(self, paths: Iterable[Path]) -> None:
        for path in paths:
            try:
                self.facts[path] = _measure(path) if self.sizes_only else _verify(path)
            except UnreadableImageError as error:
                self.failures[path] = str(error)


def _measure(path: Path) -> ImageFacts:
    with open_image(path) as image:
        # Only a PNG may state its turn after its pixels.
        return _facts(image, is_plain=image.format == "PNG" and is_plain_png(image, path.read_bytes()))


def _verify(path: Path) -> ImageFacts:
    with open_image(path) as image:
        content = path.read_bytes()
        is_plain = is_plain_png(image, content)
        facts = _facts(image, is_plain, hashlib.sha256(content).digest())
        if is_plain:
            image.verify()  # Checksums cover every pixel, so nothing needs decoding.
        else:
            is_large_jpeg = image.format == "JPEG" and len(content) > _SMALL_JPEG_BYTES
            tried = _without_plain_scan(image, content) if is_large_jpeg else image
            tried.draft(None, (1, 1))  # A JPEG is then decoded at an eighth of its size.
            tried.load()
    return facts


def _facts(image: Image.Image, is_plain: bool, digest: bytes = b"") -> ImageFacts:
    width, height = image.size
    orientation = 1 if is_plain else exif_orientation(image)
    if orientation >= 5 and image.format != "TIFF":  # Pillow gives a TIFF's size upright already.
        width, height = height, width
    return ImageFacts(height, width, orientation, digest)


def _without_plain_scan(jpeg: ImageFile.ImageFile, content: bytes) -> ImageFile.ImageFile:
    """For a JPEG that has just been opened, one that fails to decode only if it does, and is far quicker to try.

    The decoder takes any compressed bits. It fails on bad tables, on a stray marker, and where the file ends early.
    So the bits can be left out if the first marker after them ends the image, as it does in most photographs.
    """
    assert jpeg.fp is not None
    start = jpeg.fp.tell()  # Opening stops where the bits begin.
    bits = np.frombuffer(content, np.uint8)[start:]
    codes = bits[np.flatnonzero(bits[:-1] == 0xFF) + 1]
    markers = codes[(codes != 0) & (codes & 0xF8 != 0xD0)]  # Escaped bytes and restarts belong to the bits.
    if markers[:1].tobytes() != _END_OF_JPEG[1:]:
        return jpeg
    return Image.open(io.BytesIO(content[:start] + _END_OF_JPEG), formats=["JPEG"])
