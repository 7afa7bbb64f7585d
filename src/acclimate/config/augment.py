"""How images are augmented."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from acclimate.config.base import Section, Share

# `crop` moves the image, and so every view of a stream shares it. The others change pixel values only.
Augmentation = Literal["crop", "jitter", "blur", "erase", "mask"]


class Augment(Section):
    """`multi_scale` draws short sides down to `smallest_scale` of the image size: by default the paper's 800 of 1024.

    With `window_sides`, a view shows only a random part of the image, whose sides lie between these original pixels.
    Without them, a `smallest_window` below 1 does the same, with sides from that share of the image's own upwards.
    `smallest_area` is for classifiers: a view is a square, made from at least that share of the image.
    """

    multi_scale: bool = True
    smallest_scale: Annotated[float, Field(gt=0, le=1)] = 800 / 1024
    window_sides: tuple[PositiveInt, PositiveInt] | None = None
    smallest_window: Annotated[float, Field(gt=0, le=1)] = 1
    smallest_area: Annotated[float, Field(gt=0, le=1)] | None = None
    flip: bool = True
    blur_deviation: tuple[PositiveFloat, PositiveFloat] = (0.1, 2.0)
    mask_block: PositiveInt = 32
    mask_share: Share = 0.5

    @field_validator("window_sides")
    @classmethod
    def _in_order(cls, sides: tuple[int, int] | None) -> tuple[int, int] | None:
        if sides is not None and sides[0] > sides[1]:
            raise ValueError("give the smaller side first")
        return sides
