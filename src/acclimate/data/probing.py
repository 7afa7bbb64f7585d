"""Verifying image files before the long work, as cheaply as each format allows."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from acclimate.data.images import UnreadableImageError, exif_orientation, open_image

READING_THREADS = min(8, os.cpu_count() or 1)

_FILES_PER_TASK = 16
_PNG_ORIENTATION_MARKERS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")


class ImageFacts(NamedTuple):
    """A sound image file: its upright size, its EXIF turn (1 to 8) and a digest of its bytes."""

    height: int
    width: int
    orientation: int
    digest: bytes


class ImageProbe:
    """Verifies each file once, however many sets of a run it belongs to."""

    def __init__(self) -> None:
        self.facts: dict[Path, ImageFacts] = {}
        self.failures: dict[Path, str] = {}

    def visit(self, paths: Iterable[Path]) -> None:
        """Put each path into `facts`, or into `failures` with a message. An image past the limit raises at once."""
        new = [path for path in dict.fromkeys(paths) if path not in self.facts and path not in self.failures]
        tasks = [new[start : start + _FILES_PER_TASK] for start in range(0, len(new), _FILES_PER_TASK)]
        with ThreadPoolExecutor(READING_THREADS) as pool:
            list(pool.map(self._visit_each, tasks))

    def _visit_each(self, paths: list[Path]) -> None:
        for path in paths:
            try:
                self.facts[path] = _verify(path)
            except UnreadableImageError as error:
                self.failures[path] = str(error)


def _verify(path: Path) -> ImageFacts:
    with open_image(path) as image:
        content = path.read_bytes()
        width, height = image.size
        if image.format == "PNG" and not any(marker in content for marker in _PNG_ORIENTATION_MARKERS):
            orientation = 1
            image.verify()  # Checksums cover every pixel, so nothing needs decoding.
        else:
            orientation = exif_orientation(image)
            image.draft(None, (1, 1))  # A JPEG is then decoded at an eighth of its size, still to its last byte.
            image.load()
        if orientation >= 5 and image.format != "TIFF":  # Pillow gives a TIFF's size upright already.
            width, height = height, width
    return ImageFacts(height, width, orientation, hashlib.sha256(content).digest())
