"""Validation images for a source that has none."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from acclimate.data.messages import Notify, count
from acclimate.data.probing import ImageFacts
from acclimate.data.records import LabelledSet

_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 300
_FEWEST_TO_HOLD_OUT_FROM = 20


def hold_out(
    data: LabelledSet, seed: int, facts: Mapping[Path, ImageFacts], notify: Notify
) -> tuple[LabelledSet, LabelledSet | None]:
    """Split off a seeded share. Copies of an image stay together, and training keeps most boxes of every class."""
    wanted = min(_MOST_HELD_OUT, round(_HELD_OUT_SHARE * len(data))) if len(data) >= _FEWEST_TO_HOLD_OUT_FROM else 0
    copies = defaultdict(list)
    for index, path in enumerate(data.images.paths):
        copies[facts[path].digest].append(index)
    groups = list(copies.values())
    spare_boxes = data.boxes_per_class() // 2
    held: list[int] = []
    for position in np.random.default_rng(seed % 2**64).permutation(len(groups)):
        if len(held) == wanted:
            break
        group = groups[position]
        rows = np.concatenate([np.r_[data.rows(index)] for index in group])
        boxes = np.bincount(data.classes[rows[~data.ignored[rows]]], minlength=len(spare_boxes))
        # The first image must have boxes, or a mostly empty source could give a set with nothing to score.
        if len(held) + len(group) <= wanted and (boxes <= spare_boxes).all() and (held or boxes.any()):
            held += group
            spare_boxes -= boxes
    if not held:
        notify("The source is too small to hold out validation images, so it gets no score. Pass --source-val for one.")
        return data, None
    notify(
        f"The source has no validation split, so {len(held):,} of its {count(len(data), 'image')} are held out "
        f"(seed {seed}). Pass --source-val to train on them all."
    )
    return data.take(sorted(set(range(len(data))) - set(held))), data.take(sorted(held))
