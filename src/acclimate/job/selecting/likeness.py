"""How the target stands to the source, going by the sure answers of the source-only model in each."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from acclimate.config import Config
from acclimate.data.colours import recoloured, usual_colours
from acclimate.data.overlap import count_copies
from acclimate.data.records import ImageSet, Predictions
from acclimate.data.run_data import RunData
from acclimate.evaluation.label_free import above, separability
from acclimate.job.selecting.panel import sample_of, tiles_in
from acclimate.job.selecting.trial import Trial
from acclimate.selection.records import Finding

# Shares of a class's confidence level.
_SURE, _PLAUSIBLE = 0.9, 0.3
_LEAST_SOURCE_SCORE, _FEWEST_SURE = 20, 5
# Unrelated photographs come to about half of this.
_LEAST_RESEMBLANCE = 0.1
# Where objects are rare, a second look takes this many times the images, and asks how sure the few answers are.
_SECOND_LOOK, _LEAST_SURENESS = 4, 0.2
# If the source is as hard to recognise in the target's colours, those are the cause.
_MOST_IF_DISGUISED = 0.6
_ZOOM_STEP, _MOST_ZOOM_STEPS, _GAIN_TO_ZOOM = 2**0.5, 3, 1.3
_MOST_SEPARABLE, _FEWEST_TO_SEPARATE, _COPIED_SHARE = 0.6, 24, 0.9


@dataclass(frozen=True)
class Likeness:
    """`on_target` are the answers that the finding rests on, for images that were enlarged by `zoom`."""

    finding: Finding
    resemblance: float | None = None
    zoom: float = 1
    on_target: Predictions | None = None


def likeness_of_target(start: Trial, config: Config, data: RunData) -> Likeness:
    assert data.target is not None and start.panel.target is not None
    known = (path for of in (data.source, data.source_val) if of for path in of.images.paths)
    if count_copies(data.target.paths, known, data.image_facts) / len(data.target) >= _COPIED_SHARE:
        return Likeness("copies")
    if start.source_score < _LEAST_SOURCE_SCORE or _count(start.on_source, start) < _FEWEST_SURE:
        return Likeness("unknown")

    source, target = start.panel.source.images, start.panel.target
    zoom, on_target = _best_zoom(start, config.scale.measure)
    resemblance = _resemblance(on_target, start) / max(1, zoom)  # An enlarged image has more room for false alarms.
    if resemblance < _LEAST_RESEMBLANCE:  # Murk, darkness or another stain may be all that hides the objects.
        resemblance = max(resemblance, _resemblance(_in_colours_of(source, target, start), start))
    if resemblance >= _LEAST_RESEMBLANCE:
        is_same = zoom == 1 and _look_alike(sample_of(data.source.images, config), target, start)
        return Likeness("same" if is_same else "shifted", resemblance, zoom, on_target)

    if config.task == "detection":
        on_target = start.predict(sample_of(data.target, config, _SECOND_LOOK))
        has_rare_objects = _sureness(on_target, start) >= _LEAST_SURENESS * _sureness(start.on_source, start)
        if has_rare_objects or _resemblance(_in_colours_of(target, source, start), start) < _MOST_IF_DISGUISED:
            return Likeness("shifted", resemblance, on_target=on_target)
    return Likeness("unrelated", resemblance)


def extent_of(found: Predictions, start: Trial) -> float:
    """How many times as many images, or tiles, these answers cover as those on the source do."""
    tile = start.model.info.preprocessing.tile
    return tiles_in(found.images, tile).sum() / tiles_in(start.on_source.images, tile).sum()


def _count(found: Predictions, start: Trial, share_of_level: float = _SURE) -> int:
    return len(above(found, share_of_level * start.levels).classes)


def _resemblance(found: Predictions, start: Trial) -> float:
    """The rate of sure answers, over that on the source."""
    return _count(found, start) / _count(start.on_source, start) / extent_of(found, start)


def _sureness(found: Predictions, start: Trial) -> float:
    """The share of plausible answers that are sure. It does not depend on how many objects there are."""
    sure = _count(found, start)
    return sure / _count(found, start, _PLAUSIBLE) if sure >= _FEWEST_SURE else 0


def _in_colours_of(like: ImageSet, images: ImageSet, start: Trial) -> Predictions:
    def predict() -> Predictions:
        model, colours = start.model, usual_colours(like.paths)
        return model.as_predictions(images, model.predict((recoloured(path, colours) for path in images.paths), 0))

    return start.world.from_leader(predict)


def _best_zoom(start: Trial, searches: bool) -> tuple[float, Predictions]:
    """A detector is surest of objects at the sizes that it has learned. Other sizes are tried on half of the images."""
    zoom, found = 1.0, start.on_target
    assert found is not None
    half = found.images.take(range(-(-len(found) // 2)))
    most = int(above(found, _SURE * start.levels).offsets[len(half)])
    for step in (_ZOOM_STEP, 1 / _ZOOM_STEP) if searches else ():
        for _ in range(_MOST_ZOOM_STEPS):
            tried = start.zoomed(zoom * step).predict(half)
            if _count(tried, start) < _GAIN_TO_ZOOM * most + _FEWEST_SURE:
                break
            zoom, found, most = zoom * step, tried, _count(tried, start)
        if zoom != 1:
            break
    return zoom, found


def _look_alike(source: ImageSet, target: ImageSet, start: Trial) -> bool:
    """Whether the mean features of the two sets are mixed. Few images could seem so by chance."""
    model, count = start.model, min(len(source), len(target))

    def means(images: ImageSet) -> NDArray[np.float32]:
        with model.predicting() as network:
            maps = (network.maps(network.features(batch)) for batch in model.inputs(images.paths[:count]))
            vectors = [torch.cat([of.mean((2, 3), dtype=torch.float32) for of in levels], 1) for levels in maps]
        return torch.cat(vectors).cpu().numpy()

    if count < _FEWEST_TO_SEPARATE:
        return False
    return start.world.from_leader(lambda: separability(means(source), means(target)) <= _MOST_SEPARABLE)
