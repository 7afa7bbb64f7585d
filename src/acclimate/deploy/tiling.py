"""Covering a large image with overlapping tiles, and joining what was found in them into one box for each object."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from acclimate.data.views import Window
from acclimate.deploy.results import Detections

OVERLAP = 0.25
_SAME_OBJECT = 0.5
# A box that ends within this share of a tile's side from a seam may go on beyond it.
_SEAM_MARGIN = 0.02

Corners = NDArray[np.float64]


def tile_windows(size: tuple[int, int], tile: int) -> Iterator[Window]:
    """Row by row, spread evenly, and overlapping by at least a quarter. No tile reaches past the image."""

    def starts(extent: int) -> list[int]:
        spare = max(0, extent - tile)
        return np.linspace(0, spare, 1 + math.ceil(spare / (tile * (1 - OVERLAP)))).round().astype(int).tolist()

    for top, left in product(*map(starts, size)):
        yield Window(top, left, min(tile, size[0]), min(tile, size[1]))


def join_tiles(windows: Sequence[Window], parts: Sequence[Detections]) -> Detections:
    """`parts` are each tile's detections, already in the pixels of the whole image.

    Two tiles saw the same object if their boxes agree on the part of the image that both saw. That also holds for the
    pieces of an object that no tile saw whole, and never for neighbours.
    """
    tiles = np.array([window.box for window in windows], np.float64)
    boxes, scores = np.concatenate([part.boxes for part in parts]), np.concatenate([part.scores for part in parts])
    classes, names = np.concatenate([part.classes for part in parts]), [name for part in parts for name in part.names]
    offsets = np.cumsum([0, *map(len, parts)])
    owners = np.repeat(np.arange(len(parts)), np.diff(offsets))
    clear = _away_from_seams(tiles, parts[0].size)
    is_whole = _within(boxes, clear[owners])

    pairs: list[tuple[float, int, int]] = []
    is_seen_better = np.zeros(len(boxes), bool)
    for ours, theirs, shared in _neighbours(tiles):
        rows, others = np.arange(offsets[ours], offsets[ours + 1]), np.arange(offsets[theirs], offsets[theirs + 1])
        is_seen_better[rows] |= _within(boxes[rows], clear[theirs])
        is_seen_better[others] |= _within(boxes[others], clear[ours])
        agreement = _overlaps(
            *(boxes[of].clip(np.tile(shared[:2], 2), np.tile(shared[2:], 2)) for of in (rows, others))
        )
        first, second = np.nonzero((agreement > _SAME_OBJECT) & (classes[rows, None] == classes[others]))
        strengths = agreement[first, second] * np.minimum(scores[rows[first]], scores[others[second]])
        pairs += zip(strengths.tolist(), rows[first].tolist(), others[second].tolist(), strict=True)

    kept = []
    for group in _groups(pairs, owners.tolist()):
        best = max(group, key=scores.__getitem__)
        if whole := [row for row in group if is_whole[row]]:
            boxes[best] = boxes[max(whole, key=scores.__getitem__)]
        elif len(group) == 1 and is_seen_better[best]:
            continue  # A tile that saw more of this place found no such object.
        else:
            boxes[best] = *boxes[group, :2].min(0), *boxes[group, 2:].max(0)
        kept.append(best)
    kept.sort(key=lambda row: -scores[row])
    return replace(
        parts[0], boxes=boxes[kept], scores=scores[kept], classes=classes[kept], names=tuple(names[row] for row in kept)
    )


def _away_from_seams(tiles: Corners, size: tuple[int, int]) -> Corners:
    """Each tile [tiles, 4] without its margins. The image's own edges are no seams."""
    margin = _SEAM_MARGIN * (tiles[0, 2:] - tiles[0, :2]).max()
    return np.where(tiles == (0, 0, *size[::-1]), tiles, tiles + margin * np.array([1, 1, -1, -1]))


def _within(boxes: Corners, regions: Corners) -> NDArray[np.bool_]:
    return np.all((boxes[:, :2] >= regions[..., :2]) & (boxes[:, 2:] <= regions[..., 2:]), axis=1)


def _neighbours(tiles: Corners) -> Iterator[tuple[int, int, Corners]]:
    """Each pair of tiles that overlap, with the region [4] that they share."""
    for ours, tile in enumerate(tiles):
        shared = np.hstack([np.maximum(tile[:2], tiles[:ours, :2]), np.minimum(tile[2:], tiles[:ours, 2:])])
        for theirs in np.flatnonzero((shared[:, 2:] > shared[:, :2]).all(1)).tolist():
            yield ours, theirs, shared[theirs]


def _overlaps(first: Corners, second: Corners) -> NDArray[np.float64]:
    """IoU [n, m]; 0 for a box without area."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(0).prod(2)
    areas = (first[:, None, 2:] - first[:, None, :2]).prod(2) + (second[:, 2:] - second[:, :2]).prod(1)
    return shared / np.maximum(areas - shared, 1e-9)


def _groups(pairs: list[tuple[float, int, int]], owners: list[int]) -> list[list[int]]:
    """Rows joined along the strongest pairs first. What one tile told apart stays apart."""
    group_of = [[row] for row in range(len(owners))]
    for _, first, second in sorted(pairs, reverse=True):
        ours, theirs = group_of[first], group_of[second]
        if {owners[row] for row in ours}.isdisjoint(owners[row] for row in theirs):
            ours += theirs
            for row in theirs:
                group_of[row] = ours
    return [group for row, group in enumerate(group_of) if group[0] == row]
