"""`--threshold` and `--tile`: a model's own values, and what it makes of the user's."""

from acclimate.errors import InputError
from acclimate.models.info import ModelInfo
from acclimate.options import DEFAULT_THRESHOLD, require_probability
from acclimate.terminal import notify

_SMALLEST_TILE = 32
_TOLERATED_SHRINKING = 1.15


def own_threshold(info: ModelInfo) -> float:
    if info.task == "classification":
        return 0
    return DEFAULT_THRESHOLD if info.threshold is None else info.threshold


def settle(info: ModelInfo, threshold: float | None, tile: int | None) -> tuple[float, int | None]:
    """The two options, checked, and with the model's own in place of None."""
    require_probability(threshold or 0)
    if info.task == "classification" and (threshold or tile):
        option = "--tile" if tile else "--threshold"
        raise InputError(f"{option} is for detectors. A classifier names one class for each image: leave it out.")
    if tile and tile < _SMALLEST_TILE:
        raise InputError(f"--tile {tile}: give a side of at least {_SMALLEST_TILE} pixels, or 0 for no tiles.")
    return own_threshold(info) if threshold is None else threshold, info.preprocessing.tile if tile is None else tile


def notice_shrinking(info: ModelInfo, tile: int | None) -> None:
    """A tile is resized like an image, so its side decides how large the objects look."""
    learned = info.preprocessing.tile or info.source_side
    if tile and learned and tile > _TOLERATED_SHRINKING * learned:
        notify(
            f"Tiles of {tile} px show an object at {learned / tile:.0%} of the size that it had in training, "
            f"if it has as many pixels. --tile {learned} keeps that size."
        )
