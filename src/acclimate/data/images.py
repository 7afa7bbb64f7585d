"""The one path from an image file, a PIL image or an array to upright 8-bit RGB."""

import re
import struct
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from acclimate.errors import InputError

DEPTH_RULE = "robust-min-max"
"""Names what `_stretch` does. Saved models record it, so other arithmetic needs another name."""

MAX_PIXELS = 400_000_000
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".webp"})

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_TRANSPARENT_GRAY = (128, 128, 128)
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# What Pillow raises on damaged files.
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, struct.error)
# A caller may hand one picture to several threads, and Pillow reads it from its file on first use.
_CALLERS_PICTURES = threading.Lock()

# Pillow's own limit is below an aerial survey image, and can only be set for the whole process.
if Image.MAX_IMAGE_PIXELS is not None and Image.MAX_IMAGE_PIXELS < MAX_PIXELS:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.filterwarnings("ignore", f".*limit of {MAX_PIXELS} pixels", Image.DecompressionBombWarning)


class UnreadableImageError(InputError):
    """An image file is missing or damaged. Without labels it can be skipped, unlike one past the limit."""


def decode(image: Path | Image.Image | np.ndarray) -> Image.Image:
    """Return the image upright, in 8-bit RGB. Safe to call from many threads.

    An array is [height, width] or [height, width, 1 to 4 channels], in RGB order. Any type but uint8 counts as deep.
    """
    if isinstance(image, np.ndarray):
        return _to_rgb(_from_array(image))
    if isinstance(image, Image.Image):
        with _CALLERS_PICTURES:
            return _decode_opened(image)
    with open_image(image) as opened:
        return _decode_opened(opened)


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Open an image without decoding it. A failure, here or in the block, becomes a message that names the file."""
    try:
        with Path(path).open("rb") as file:
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(
            f"{path}: the image is larger than the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into tiles."
        ) from None
    except UnidentifiedImageError:
        raise UnreadableImageError(
            f"{path}: not a JPEG, PNG, TIFF, BMP or WebP image that can be read. Save it again as one of these."
        ) from None
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or error
        raise UnreadableImageError(f"{path}: the image cannot be read ({reason}). Replace or remove it.") from None


def exif_orientation(image: Image.Image) -> int:
    """The EXIF turn from 1 (none) to 8. Pillow turns a TIFF as it loads it, and reports 1 from then on."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):
        return 1  # Viewers show a photo with damaged metadata as it is stored, so it was labelled that way.
    return int(orientation) if orientation in _UPRIGHT else 1


def _decode_opened(image: Image.Image) -> Image.Image:
    low_bytes = _low_bytes(image)
    image.load()
    if low_bytes is None:
        rgb = _to_rgb(image)
    else:
        rgb = _from_array(np.asarray(image)[..., :3].astype(np.uint16) << 8 | low_bytes)
    turn = _UPRIGHT.get(exif_orientation(image))
    return rgb if turn is None else rgb.transpose(turn)


def _low_bytes(image: Image.Image) -> NDArray[np.uint8] | None:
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
    again = Image.open(image.fp, formats=_FORMATS)
    again.tile = [
        tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
        for tile in again.tile
    ]
    return np.asarray(again)[..., :3]


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        return _from_array(np.asarray(image)).convert("RGB")
    if image.has_transparency_data:
        image = image.convert("RGBA")
        # The colour under a fully transparent pixel is arbitrary, and whoever labelled the image never saw it.
        hidden = np.asarray(image.getchannel("A")) == 0
        image = image.convert("RGB")
        if hidden.any() and not hidden.all():
            image.paste(_TRANSPARENT_GRAY, mask=Image.fromarray(hidden))
    rgb = image.convert("RGB")
    rgb.info = {}  # With its EXIF turn still attached, the result would be turned again by a second call.
    return rgb


def _from_array(pixels: np.ndarray) -> Image.Image:
    has_image_shape = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not has_image_shape or pixels.size == 0 or pixels.dtype.kind not in "buif":
        raise InputError(
            f"An array of shape {pixels.shape} and type {pixels.dtype} is not an image. "
            "Pass numbers as [height, width] or [height, width, channels], with 1 to 4 channels last."
        )
    if pixels.dtype != np.uint8:
        if pixels.ndim == 3:
            pixels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
        pixels = _stretch(pixels)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _stretch(pixels: np.ndarray) -> NDArray[np.uint8]:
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
