"""Joining what was found in an image's overlapping tiles into one box for each object."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from acclimate.data.views import Corners, Window
from acclimate.deploy.results import Detections
from acclimate.evaluation.overlap import close_pairs

# A box that ends within this share of a tile's side from a seam may go on beyond it.
_SEAM_MARGIN = 0.02
# A piece extends an object only if it has this share of the best piece's score.
_SURE_SHARE = 0.5

Rows = NDArray[np.int64]


def join_tiles(windows: Sequence[Window], parts: Sequence[Detections], threshold: float) -> Detections:
    """`parts` are each tile's detections, already in the pixels of the whole image.

    Two tiles saw the same object if their boxes agree on the part of the image that both saw. That also holds for the
    pieces of an object that no tile saw whole, and not for its neighbours.
    """
    parts = [part.above(_SURE_SHARE * threshold) for part in parts]  # The rest is too unsure to extend a kept box.
    found = _Found(windows, parts)
    boxes, scores = found.boxes.copy(), np.zeros(len(found.boxes))
    for group in _groups(list(found.agreeing_pairs()), found.owners.tolist()):
        if chosen := found.choose(np.array(group)):
            row, boxes[row] = chosen
            scores[row] = found.scores[row]
    # A tile's second guess at an object may have found no partner, and still lie on the joined box.
    for rows, others, _ in found.neighbours:
        first, second, _ = found.alike(rows, others, boxes[rows], boxes[others])
        scores[np.where(scores[first] < scores[second], first, second)] = 0
    kept = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
    names = [name for part in parts for name in part.names]
    columns = boxes[kept], scores[kept], found.classes[kept], tuple(names[row] for row in kept)
    return Detections(*columns, parts[0].path, parts[0].size).above(threshold)


class _Found:
    """All tiles' detections as columns. `owners` has each one's tile."""

    def __init__(self, windows: Sequence[Window], parts: Sequence[Detections]) -> None:
        self.boxes = np.concatenate([part.boxes for part in parts])
        self.scores = np.concatenate([part.scores for part in parts])
        self.classes = np.concatenate([part.classes for part in parts])
        self.owners = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        tiles = np.array([window.box for window in windows], np.float64)
        rows = np.split(np.arange(len(self.owners)), np.cumsum(list(map(len, parts))))
        self.neighbours = [(rows[ours], rows[theirs], shared) for ours, theirs, shared in _neighbours(tiles)]
        self._clear = _away_from_seams(tiles, parts[0].size)

    def alike(self, rows: Rows, others: Rows, ours: Corners, theirs: Corners) -> tuple[Rows, Rows, NDArray[np.float64]]:
        """The pairs of rows whose boxes, `ours` and `theirs`, show one object, with their IoU."""
        first, second, overlaps = close_pairs(ours, theirs)
        first, second = rows[first], others[second]
        is_same = self.classes[first] == self.classes[second]
        return first[is_same], second[is_same], overlaps[is_same]

    def agreeing_pairs(self) -> Iterator[tuple[float, int, int]]:
        """Each pair of rows, after its strength."""
        for rows, others, shared in self.neighbours:
            limits = np.tile(shared[:2], 2), np.tile(shared[2:], 2)
            first, second, overlaps = self.alike(rows, others, *(self.boxes[of].clip(*limits) for of in (rows, others)))
            strengths = overlaps * np.minimum(self.scores[first], self.scores[second])
            yield from zip(strengths.tolist(), first.tolist(), second.tolist(), strict=True)

    def choose(self, group: Rows) -> tuple[int, Corners] | None:
        """The row that stands for one object's rows, and its box. None if a tile with a better view found nothing."""
        group = group[np.argsort(-self.scores[group], kind="stable")]
        sure = self.boxes[group[self.scores[group] >= _SURE_SHARE * self.scores[group[0]]]]
        extent, views = np.append(sure[:, :2].min(0), sure[:, 2:].max(0)), self._clear[self.owners[group]]
        is_whole = _within(extent, views)
        if not is_whole.any():
            if not _within(extent, self._clear).any():
                return group[0], extent
            is_whole = _within(self.boxes[group], views)
        return (best := group[is_whole.argmax()], self.boxes[best]) if is_whole.any() else None


def _away_from_seams(tiles: Corners, size: tuple[int, int]) -> Corners:
    """Each tile [tiles, 4] without its margins. The image's own edges are no seams."""
    margin = _SEAM_MARGIN * (tiles[0, 2:] - tiles[0, :2]).max()
    return np.where(tiles == (0, 0, *size[::-1]), tiles, tiles + margin * np.array([1, 1, -1, -1]))


def _within(boxes: Corners, regions: Corners) -> NDArray[np.bool_]:
    return np.all((boxes[..., :2] >= regions[..., :2]) & (boxes[..., 2:] <= regions[..., 2:]), axis=1)


def _neighbours(tiles: Corners) -> Iterator[tuple[int, int, Corners]]:
    """Each pair of tiles that overlap, with the region [4] that they share."""
    for ours, tile in enumerate(tiles):
        shared = np.hstack([np.maximum(tile[:2], tiles[:ours, :2]), np.minimum(tile[2:], tiles[:ours, 2:])])
        for theirs in np.flatnonzero((shared[:, 2:] > shared[:, :2]).all(1)).tolist():
            yield ours, theirs, shared[theirs]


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
