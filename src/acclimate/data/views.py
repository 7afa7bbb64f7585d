"""The geometry of a weak view, which an image shares with its boxes and with its translated copy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Corners = NDArray[np.float64]

_MARGIN_SHARES = (-0.05, 0.10)
_WINDOW_TRIES = 10
# NumPy's ways to fill a border. The first two take a level.
_LEVEL_OPTIONS = {"constant": "constant_values", "linear_ramp": "end_values"}
_BORDERS = (*_LEVEL_OPTIONS, "edge", "maximum", "mean", "median", "minimum", "reflect", "symmetric", "wrap")


def resize(image: Image.Image, shape: tuple[int, int]) -> Image.Image:
    """To (height, width), with the antialiased bilinear filter that training and prediction share."""
    return image.resize(shape[::-1], Image.Resampling.BILINEAR)


@dataclass(frozen=True)
class Window:
    """A part of an image, in the pixels of the original."""

    top: int
    left: int
    height: int
    width: int

    @property
    def box(self) -> tuple[int, int, int, int]:
        """(x1, y1, x2, y2)."""
        return self.left, self.top, self.left + self.width, self.top + self.height

    @classmethod
    def draw(cls, size: NDArray[np.int64], sides: tuple[Any, Any], random: np.random.Generator) -> Window:
        """Height and width are each uniform within `sides`, as far as the image's `size` allows."""
        extents = random.integers(np.minimum(size, sides[0]), np.minimum(size, sides[1]), endpoint=True)
        return cls(*random.integers(size - extents, endpoint=True).tolist(), *extents.tolist())

    @classmethod
    def draw_share(cls, size: NDArray[np.int64], smallest_area: float, random: np.random.Generator) -> Window:
        """The random resized crop: any share of the area from the smallest up, and within 3:4 of a square.

        Where no such window fits, the largest square.
        """
        areas = random.uniform(smallest_area, 1, _WINDOW_TRIES) * size.prod()
        ratios = np.exp(random.uniform(-1, 1, _WINDOW_TRIES) * np.log(4 / 3))
        tries = np.sqrt([areas / ratios, areas * ratios]).T.round().clip(1).astype(np.int64)
        extents = next(iter(tries[(tries <= size).all(1)]), np.full(2, size.min()))
        return cls.draw(size, (extents, extents), random)


@dataclass(frozen=True)
class Margins:
    """UMT's crop and pad. `pixels` is [2, 2], above and below then left and right: positive pads, negative crops."""

    pixels: NDArray[np.int64]
    border: str
    level: int

    @classmethod
    def draw(cls, shape: tuple[int, int], random: np.random.Generator) -> Margins:
        pixels = random.uniform(*_MARGIN_SHARES, (2, 2)) * np.array(shape)[:, None]
        return cls(pixels.round().astype(np.int64), str(random.choice(_BORDERS)), int(random.integers(256)))

    def apply(self, image: Image.Image) -> Image.Image:
        (top, bottom), (left, right) = (-self.pixels).clip(0).tolist()
        kept = np.asarray(image)[top : image.height - bottom, left : image.width - right]
        options: dict[str, Any] = {"mode": self.border}
        if self.border in _LEVEL_OPTIONS:
            options[_LEVEL_OPTIONS[self.border]] = self.level
        padded = np.pad(kept, [*self.pixels.clip(0), (0, 0)], **options)
        return resize(Image.fromarray(padded), (image.height, image.width))

    def move(self, corners: Corners, shape: tuple[int, int]) -> Corners:
        return (corners + _per_corner(self.pixels[:, 0])) * _per_corner(shape / (shape + self.pixels.sum(1)))


@dataclass(frozen=True)
class View:
    """Of an image whose original has `size`: cut out `window`, resize to `shape`, flip, then apply `margins`."""

    size: NDArray[np.int64]
    window: Window
    shape: tuple[int, int]
    flip: bool
    margins: Margins | None

    def pixels(self, image: Image.Image) -> NDArray[np.uint8]:
        """[height, width, 3], from the image at any resolution."""
        (height, width), window = self.size.tolist(), self.window
        left, right = (x * image.width / width for x in (window.left, window.left + window.width))
        top, bottom = (y * image.height / height for y in (window.top, window.top + window.height))
        image = image.resize(self.shape[::-1], Image.Resampling.BILINEAR, (left, top, right, bottom))
        if self.flip:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return np.asarray(image if self.margins is None else self.margins.apply(image))

    def corners(self, corners: Corners) -> Corners:
        """[boxes, 4] from the original's pixels to the view's, clipped to it. A box outside is left without area."""
        window, limits = self.window, _per_corner(np.array(self.shape))
        corners = corners - _per_corner(np.array([window.top, window.left]))
        corners = (corners * (limits / _per_corner(np.array([window.height, window.width])))).clip(0, limits)
        if self.flip:
            corners[:, [0, 2]] = self.shape[1] - corners[:, [2, 0]]
        return corners if self.margins is None else self.margins.move(corners, self.shape).clip(0, limits)


def _per_corner(vertical_and_horizontal: NDArray[Any]) -> NDArray[Any]:
    return np.tile(vertical_and_horizontal[::-1], 2)
