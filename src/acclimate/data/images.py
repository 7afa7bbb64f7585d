"""The one path from an image file, a PIL image or an array to upright 8-bit RGB."""

import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from acclimate.data.depth import low_bytes_of, stretch
from acclimate.errors import InputError

DEPTH_RULE = "robust-min-max"
"""Names what `depth.stretch` does. Saved models record it, so other arithmetic needs another name."""

MAX_PIXELS = 400_000_000
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".webp"})
JPEG_FORMATS = ("JPEG", "MPO")

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_TRANSPARENT_GRAY = (128, 128, 128)
_PNG_ORIENTATION_MARKERS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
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


def decode(image: Path | Image.Image | np.ndarray, reduce_by: float = 1) -> Image.Image:
    """Return the image upright, in 8-bit RGB. Safe to call from many threads.

    An array is [height, width] or [height, width, 1 to 4 channels], in RGB order. Any type but uint8 counts as deep.
    A JPEG file may come back up to `reduce_by` times smaller, which is quicker, by a factor that divides both sides.
    """
    if isinstance(image, np.ndarray):
        return _to_rgb(_from_array(image))
    if isinstance(image, Image.Image):
        with _CALLERS_PICTURES:
            return _decode_opened(image)
    with open_image(image) as opened:
        factors = [n for n in (8, 4, 2) if n <= reduce_by and opened.width % n == opened.height % n == 0]
        if factors and opened.format in JPEG_FORMATS:
            opened.draft(None, (opened.width // factors[0], opened.height // factors[0]))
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
    except SyntaxError, struct.error:
        return 1  # Viewers show a photo with damaged metadata as it is stored, so it was labelled that way.
    return int(orientation) if orientation in _UPRIGHT else 1


def is_plain_png(image: Image.Image, content: bytes) -> bool:
    """Whether it is a PNG with no place for an EXIF turn. Pillow would decode all of it to find that out."""
    return image.format == "PNG" and not any(marker in content for marker in _PNG_ORIENTATION_MARKERS)


def _decode_opened(image: Image.Image) -> Image.Image:
    low_bytes = low_bytes_of(image)
    image.load()
    if low_bytes is None:
        rgb = _to_rgb(image)
    else:
        rgb = _from_array(np.asarray(image)[..., :3].astype(np.uint16) << 8 | low_bytes)
    turn = _UPRIGHT.get(exif_orientation(image))
    return rgb if turn is None else rgb.transpose(turn)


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
        pixels = stretch(pixels)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
