"""The same images before and after: a fair sample, those that changed most, and those that the model doubts most."""

import numpy as np
from numpy.typing import NDArray

from acclimate.data.prefetching import prefetched
from acclimate.data.records import BoxSet, ImageSet, LabelledSet
from acclimate.evaluation.overlap import close_pairs
from acclimate.reporting.evidence import Example, Gallery, Mark, printable
from acclimate.reporting.material import Material, sampled
from acclimate.reporting.pictures import LONGEST_SIDE, MOST_BOXES, marks, middle, middle_of, picture_of
from acclimate.reporting.scored import Scored

ROLES = ("target_test", "target", "source_val", "source")
_GROUP_SIZES = {"detection": 4, "classification": 12}
_MOST_SEARCHED = 300
_LOWEST_SCORE = 0.05
_NEAR_THE_THRESHOLD = 0.25


def make_gallery(material: Material, role: str) -> Gallery:
    """A scored set's predictions are at hand, so many more of its images are searched than of another set."""
    models, images = material.compared(), material.images(role)
    info = models["delivered"].model.info
    is_scored = all(role in scored.found for scored in models.values())
    indices = sampled(len(images), _MOST_SEARCHED if is_scored else material.sample)
    classifies = info.task == "classification"
    threshold = models["delivered"].model.threshold
    tile, side = info.preprocessing.tile, LONGEST_SIDE[info.task]
    found = {name: _found(scored, images, role, indices) for name, scored in models.items()}
    after, before = found["delivered"], found.get("source_only")

    size = _GROUP_SIZES[info.task]
    groups = {"sample": list(range(min(size, len(indices))))}
    if before is not None:
        groups["changed"] = _highest([change(*pair, threshold) for pair in zip(before, after, strict=True)], size)
    groups["unsure"] = _highest([1 - of[0][5] if classifies else doubt(of, threshold) for of in after], size)
    shown = list(dict.fromkeys(place for group in groups.values() for place in group))

    truth = data if isinstance(data := material.sets[role], LabelledSet) else None
    names = list(dict.fromkeys([*(c.name for c in info.classes), *(truth.class_names() if truth else ())]))

    def example(place: int) -> Example:
        index = indices[place]
        return Example(
            name=printable(images.names[index]),
            picture=picture_of(middle_of(images.paths[index], tile, side), side),
            before=None if before is None else before[place],
            after=after[place],
            truth=None if truth is None else _true_marks(truth, index, names, tile),
        )

    return Gallery(
        role=role,
        searched=len(indices),
        classes=[printable(name) for name in names],
        threshold=threshold,
        examples=list(prefetched(example, shown, workers=2)),
        groups={name: [shown.index(place) for place in group] for name, group in groups.items()},
        most_boxes=MOST_BOXES,
        tile=tile,
    )


def change(before: list[Mark], after: list[Mark], threshold: float) -> float:
    """How far the scores moved, summed over boxes that either model reports. A box without a partner moved from 0."""
    old, new = _table(before), _table(after)
    first, second, _ = close_pairs(old[:, :4], new[:, :4])
    same_class = old[first, 4] == new[second, 4]
    moved = (new[second, 5] - old[first, 5])[same_class]
    lost, gained = old[:, 5].copy(), new[:, 5].copy()
    np.minimum.at(lost, first[same_class], -moved)
    np.minimum.at(gained, second[same_class], moved)
    return float(lost[old[:, 5] >= threshold].clip(0).sum() + gained[new[:, 5] >= threshold].clip(0).sum())


def doubt(found: list[Mark], threshold: float) -> float:
    """About the share of an image's boxes that a slightly other threshold would add or drop."""
    scores = _table(found)[:, 5]
    nearness = (1 - abs(scores - threshold) / _NEAR_THE_THRESHOLD).clip(0)
    return float(nearness.sum() / (1 + (scores > threshold - _NEAR_THE_THRESHOLD).sum()))


def _table(found: list[Mark]) -> NDArray[np.float64]:
    return np.array(found, np.float64).reshape(-1, 6)


def _highest(values: list[float], most: int) -> list[int]:
    return [place for place in np.argsort(values)[::-1][:most].tolist() if values[place] > 0]


def _found(scored: Scored, images: ImageSet, role: str, indices: list[int]) -> list[list[Mark]]:
    model, tile = scored.model, scored.model.info.preprocessing.tile
    lowest = min(_LOWEST_SCORE, model.threshold)
    if role not in scored.found:
        paths = [images.paths[index] for index in indices]
        results = model.stream((middle_of(path, tile) for path in paths) if tile else paths, lowest)
        return [marks(result.boxes, result.classes, result.scores, middle(result.size)) for result in results]
    found = scored.found[role]
    rows = (_rows(found, index, found.scores[found.rows(index)] >= lowest) for index in indices)
    return [
        marks(found.boxes[own], found.classes[own], found.scores[own], middle(images.sizes[index], tile))
        for index, own in zip(indices, rows, strict=True)
    ]


def _true_marks(truth: LabelledSet, index: int, names: list[str], tile: int | None) -> list[Mark]:
    rows = _rows(truth, index, ~truth.ignored[truth.rows(index)])
    classes = np.array([names.index(truth.categories[own].name) for own in truth.classes[rows]], np.int64)
    return marks(truth.boxes[rows], classes, np.ones(len(rows)), middle(truth.images.sizes[index], tile))


def _rows(data: BoxSet, image: int, kept: NDArray[np.bool_]) -> NDArray[np.int64]:
    return data.offsets[image] + np.flatnonzero(kept)
