"""The few images that models are tried on while a run trains."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from acclimate.config import Config
from acclimate.data.records import ImageSet, LabelledSet
from acclimate.data.run_data import RunData
from acclimate.data.tiles import grid_of

_FEWEST_IMAGES = 4


@dataclass(frozen=True)
class Panel:
    """`source` is from its validation set, or without one from its training set. All of `target_val` is used."""

    source: LabelledSet
    target: ImageSet | None
    target_val: LabelledSet | None

    @classmethod
    def of(cls, config: Config, data: RunData) -> Self:
        source = (data.source_val or data.source).without_empty_images()
        target = sample_of(data.target, config) if data.target and config.uses_target else None
        return cls(
            sample_of(source, config), target, data.target_val if config.selection.rule == "target-val" else None
        )

    def __len__(self) -> int:
        return sum(len(images) for images in (self.source, self.target, self.target_val) if images)


def sample_of[AnySet: (ImageSet, LabelledSet)](data: AnySet, config: Config, times: int = 1) -> AnySet:
    """Seeded, and in a random order. A tile counts as an image."""
    assert config.selection.images is not None
    order = np.random.default_rng(config.seed).permutation(len(data))
    tiles = tiles_in(data.images if isinstance(data, LabelledSet) else data, config.tile)
    affordable = np.count_nonzero(tiles[order].cumsum() <= times * config.selection.images)
    return data.take(order[: max(times * _FEWEST_IMAGES, affordable)].tolist())


def tiles_in(images: ImageSet, tile: int | None) -> NDArray[np.int64]:
    return np.ones(len(images), np.int64) if tile is None else grid_of(images.sizes, tile).prod(1)
