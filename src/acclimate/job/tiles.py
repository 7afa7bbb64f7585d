"""What the rules need to know of tiles: the source as training sees it, and when to advise them."""

from dataclasses import replace

import numpy as np

from acclimate.config import Config
from acclimate.data.batch import CANVAS_MULTIPLE
from acclimate.data.records import ImageSet, LabelledSet, group_by_image
from acclimate.data.tiles import FAR_LARGER, cells_of_boxes, grid_of
from acclimate.job.facts import SMALL_BOX_PERCENTILE, BoxFacts

_UNUSABLE_BOX_PIXELS, _COMFORTABLE_BOX_PIXELS = 8, 16
_WORTHWHILE_ENLARGEMENT = 1.5


def as_tiles(source: LabelledSet, tile: int | None) -> LabelledSet:
    """For counting and measuring, not for loading: each tile is an image, with the boxes whose centres it holds.

    All have the full size, since one that the image cuts short is scaled like the others.
    """
    if tile is None:
        return source
    counts = grid_of(source.images.sizes, tile).prod(1)
    images = source.images.take(np.repeat(range(len(source)), counts).tolist())
    order, offsets = group_by_image(cells_of_boxes(source, tile), len(images))
    sides = np.minimum(source.boxes[order, 2:] - source.boxes[order, :2], tile)
    columns = np.hstack([np.zeros_like(sides), sides]), source.classes[order], source.ignored[order]
    return LabelledSet(replace(images, sizes=np.full_like(images.sizes, tile)), source.categories, offsets, *columns)


def size_warnings(config: Config, source: LabelledSet, target: ImageSet | None) -> list[str]:
    """Where resizing leaves too little of the objects. `source` is whole, and not as tiles."""
    if config.task == "classification":
        return []
    seen = as_tiles(source, config.tile)
    median = float(np.median(BoxFacts.of(seen, config.image_size, config.max_side).sides))
    side = int(np.median(seen.images.sizes.min(1)))
    if median < _UNUSABLE_BOX_PIXELS:
        originals = np.sqrt((seen.boxes[:, 2:] - seen.boxes[:, :2]).prod(1))[~seen.ignored]
        affordable = max(1.0, float(np.percentile(originals, SMALL_BOX_PERCENTILE)) / _COMFORTABLE_BOX_PIXELS)
        tile = CANVAS_MULTIPLE * round(affordable * config.image_size / CANVAS_MULTIPLE)
        enlarged = np.median(originals) * config.image_size / tile
        remedy = f"Pass --tile {tile} to train on tiles" if enlarged >= _WORTHWHILE_ENLARGEMENT * median else "Raise it"
        return [
            f"at --image-size {config.image_size}, half of the boxes are under {median:.1f} px: too small. {remedy}."
        ]
    if target is not None and not config.tile and (ratio := np.median(target.sizes.min(1)) / side) > FAR_LARGER:
        return [
            f"the target's images are {ratio:.1f} times as large as the source's, and are shrunk to the same size. "
            f"If their objects have as many pixels as the source's, pass --tile {side}."
        ]
    return []
