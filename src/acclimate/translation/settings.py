"""What a user may ask of a translation, and the rules that settle the rest."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from acclimate.config import Section
from acclimate.data.records import ImageSet

PAPER_CROP = 256
_CPU_CROP, _SMALLEST_CROP = 64, 32
_CPU_STEPS = 2_000
_PAPER_EPOCHS, _PAPER_MOST_STEPS = 200, 2_000_000


class Options(Section):
    """None leaves a setting to its rule. `minutes` only tells requests apart: the time left is passed by itself."""

    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    crop: Annotated[int, Field(ge=_SMALLEST_CROP, le=2048, multiple_of=4)] | None = None
    width: Annotated[int, Field(ge=1, le=512)] | None = None
    blocks: Annotated[int, Field(ge=1, le=64)] | None = None
    output: Literal["image", "change"] | None = None
    fid_network: str = "auto"


class Networks(Section):
    """The generators see squares of `crop` pixels. Their `output` is the image, or a change to add to the original."""

    crop: int
    width: int
    blocks: int
    output: Literal["image", "change"]

    @property
    def load_size(self) -> int:
        """The side that images are resized to before a random crop."""
        return round(self.crop * 286 / PAPER_CROP)


class Schedule(Section):
    """FID is measured every `check_every` steps and after the last, on at most `fid_images` images of each set."""

    steps: int
    epoch_steps: int
    check_every: int
    fid_network: str | None
    fid_images: int

    def checks(self) -> list[int]:
        """One just before the last step would only repeat that step's."""
        return [*range(self.check_every, self.steps - self.check_every // 4, self.check_every), self.steps]


def choose_networks(options: Options, source: ImageSet, target: ImageSet, on_gpu: bool) -> Networks:
    """The paper's on a GPU. Width and depth are in the paper's proportion to the crop, up to the paper's own."""
    typical_side = int(np.median(np.concatenate([source.sizes, target.sizes]).max(1)))
    crop = options.crop or (PAPER_CROP if on_gpu else min(_CPU_CROP, max(_SMALLEST_CROP, typical_side // 4 * 4)))
    scale = min(1, crop / PAPER_CROP)
    return Networks(
        crop=crop,
        width=options.width or 8 * math.ceil(8 * scale),
        blocks=options.blocks or math.ceil(9 * scale),
        output=options.output or ("image" if crop >= PAPER_CROP else "change"),
    )


def most_steps(options: Options, epoch_steps: int, on_gpu: bool, timed: bool) -> int:
    if options.steps or options.epochs:
        return options.steps or (options.epochs or 0) * epoch_steps
    return min(_PAPER_EPOCHS * epoch_steps, _PAPER_MOST_STEPS if on_gpu or timed else _CPU_STEPS)


def check_interval(steps: int, epoch_steps: int, most_checks: int) -> int:
    """Whole epochs, unless the run is shorter than two. With 40 checks, that is the paper's 5 of 200."""
    unit = epoch_steps if steps >= 2 * epoch_steps else math.ceil(steps / 2)
    return unit * math.ceil(steps / most_checks / unit)
