"""The images most worth labelling: those that the model is least sure of, with near-duplicates last."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from acclimate.data.images import decode
from acclimate.deploy.results import Classification, Detections
from acclimate.errors import InputError
from acclimate.terminal import notify, progress

_THUMBNAIL_SIDE = 16
# Of a thumbnail's range of values, so that dark or foggy scenes do not all count as one.
_TOLERATED_CHANGE = 0.2


@dataclass(frozen=True)
class WorthLabelling:
    """An image, its `uncertainty_of`, and the image earlier in the list that it nearly repeats, if any."""

    path: Path
    uncertainty: float
    resembles: Path | None


def uncertainty_of(found: Detections) -> float:
    """The summed binary entropy of the boxes' scores, in bits. For a classifier, 1 less its best class's lead."""
    if isinstance(found, Classification):
        best, second = heapq.nlargest(2, [*found.probabilities.values(), 0.0])
        return 1 - (best - second)
    scores = torch.from_numpy(found.scores)
    return float((torch.special.entr(scores) + torch.special.entr(1 - scores)).sum() / np.log(2))


def shortlist(paths: Sequence[Path], uncertainties: Sequence[float], length: int) -> tuple[WorthLabelling, ...]:
    """Up to `length` images, best first. Images are decoded, least sure first, only until that many differ."""
    length = min(length, len(paths))
    distinct: list[WorthLabelling] = []
    repeats: list[WorthLabelling] = []
    thumbnails = np.empty((length, 3 * _THUMBNAIL_SIDE**2), np.int16)
    with progress("Choosing images to label", length) as show:
        for index in np.argsort(np.negative(uncertainties), kind="stable").tolist():
            try:
                thumbnail = _thumbnail(paths[index])
            except InputError as error:  # It has gone since it was predicted, which may be hours ago.
                notify(f"Not listed: {error}")
                continue
            changes = np.abs(thumbnails[: len(distinct)] - thumbnail).max(axis=1)
            if not (changes <= _TOLERATED_CHANGE * np.ptp(thumbnail)).any():
                thumbnails[len(distinct)] = thumbnail
                distinct.append(WorthLabelling(paths[index], uncertainties[index], None))
            elif len(repeats) < length:
                repeats.append(WorthLabelling(paths[index], uncertainties[index], distinct[changes.argmin()].path))
            show(len(distinct))
            if len(distinct) == length:
                break
    return (*distinct, *repeats)[:length]


def _thumbnail(path: Path) -> NDArray[np.int16]:
    """The mean colour of each cell of a grid, flattened."""
    return np.asarray(decode(path).resize((_THUMBNAIL_SIDE,) * 2, Image.Resampling.BOX), np.int16).ravel()
