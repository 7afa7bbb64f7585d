"""From boxes as a label file states them to upright pixels inside their images."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acclimate.data.draft import Draft, ImageEntry
from acclimate.data.geometry import turn_upright
from acclimate.data.messages import Notify, count
from acclimate.data.probing import ImageFacts
from acclimate.errors import InputError

_QUIET_OVERHANG = 2.0  # Pixels. Rounding and counting from 1 put a box this far outside its image.


def labelled_as_stored(entry: ImageEntry, facts: ImageFacts) -> bool:
    """Whether the labelling tool ignored a quarter turn in the EXIF data, which shows in the size that it declared."""
    return facts.orientation >= 5 and facts.width != facts.height and entry.declared_size == (facts.width, facts.height)


def upright_boxes(
    draft: Draft, facts: Sequence[ImageFacts], notify: Notify
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The draft's boxes [boxes, 4] in upright pixels, clipped to their images, and which of them have an area."""
    owners = np.asarray(draft.owners)
    boxes = np.array(draft.corners).reshape(-1, 4)
    sizes = np.array([image[:2] for image in facts], np.int64).reshape(-1, 2)[owners]
    limits = sizes[:, [1, 0, 1, 0]]
    if draft.fractional:
        boxes *= limits
    elif seem_fractions(boxes):
        raise InputError(
            f"{draft.where_is(0)}: every box lies within the first pixel, so they seem to be fractions of the image. "
            "Give them in pixels."
        )

    as_stored = np.array([labelled_as_stored(*pair) for pair in zip(draft.images, facts, strict=True)], bool)
    if (turned := as_stored[owners]).any():
        orientations = np.array([image.orientation for image in facts])[owners[turned]]
        boxes[turned] = turn_upright(boxes[turned], orientations, sizes[turned])

    clipped = boxes.clip(0, limits)
    has_area = _has_area(clipped)
    had_area = _has_area(boxes)
    overhangs = (np.abs(clipped - boxes) > _QUIET_OVERHANG).any(axis=1)
    for rows, event in (
        (turned, "Turned {} upright, drawn without the image's EXIF turn"),
        (~had_area, "Dropped {} without area"),
        (had_area & ~has_area, "Dropped {} lying outside the image"),
        (has_area & overhangs, "Clipped {} reaching well outside the image"),
    ):
        if rows.any():
            first = draft.where_is(int(rows.argmax()))
            notify(f"{event.format(count(int(rows.sum()), 'box'))} (first: {first}).")
    return clipped, has_area


def seem_fractions(boxes: NDArray[np.float64]) -> bool:
    """Whether boxes [n, 4] that should be in pixels all lie within the first one."""
    return bool(_has_area(boxes).any() and boxes.max() < 1.01 and (boxes % 1).any())


def _has_area(boxes: NDArray[np.float64]) -> NDArray[np.bool_]:
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
