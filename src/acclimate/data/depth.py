"""Bringing images of more than 8 bits a channel down to 8, with their contrast."""

import re
import sys

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile


def stretch(pixels: np.ndarray) -> NDArray[np.uint8]:
    """Map a deep image's own range, over all channels, to 0..255. Values that are not finite become 0.

    The range reaches past the middle 99.8% of the values by at most that part's width on either side:
    a dead pixel cannot flatten the picture, and a small hot object still stands out from the noise.
    """
    values = pixels.astype(np.float32)
    valid = np.abs(values) < 1e30  # Also leaves out the huge "no data" value of map rasters.
    samples = values[valid]
    if samples.size == 0:
        return np.zeros(pixels.shape, np.uint8)
    low, high = float(samples.min()), float(samples.max())
    inner_low, inner_high = np.percentile(samples, [0.1, 99.9], overwrite_input=True).tolist()
    if width := inner_high - inner_low:
        low, high = max(low, inner_low - width), min(high, inner_high + width)
    values[~valid] = low
    values.clip(low, high, out=values)
    values -= low
    values *= 255 / (high - low or 1)
    return values.round(out=values).astype(np.uint8)


def low_bytes_of(image: Image.Image) -> NDArray[np.uint8] | None:
    """The low bytes [height, width, 3] of a 16-bit colour file that is not loaded yet; None for any other image.

    Pillow keeps only the high bytes of these, which leaves a 12-bit camera's picture nearly black.
    Decoding once more with the byte order swapped gives the other half.
    """
    if not isinstance(image, ImageFile.ImageFile) or image.format not in ("PNG", "TIFF"):
        return None
    if not image.tile or image.fp is None:
        return None
    arguments = image.tile[0].args
    layout = re.fullmatch(r"(RGB[AX]?);16([BLN])", str(arguments[0] if isinstance(arguments, tuple) else arguments))
    if layout is None:
        return None
    big_endian = layout[2] == "B" or (layout[2] == "N" and sys.byteorder == "big")
    swapped = f"{layout[1]};16{'L' if big_endian else 'B'}"
    again = Image.open(image.fp, formats=[image.format])
    again.tile = [
        tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
        for tile in again.tile
    ]
    return np.asarray(again)[..., :3]
