"""After the burn-in: whether the target gives anything to adapt to, how large its objects are, and the thresholds."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from acclimate.config import Config
from acclimate.data.colours import recoloured, usual_colours
from acclimate.data.overlap import count_copies
from acclimate.data.records import ImageSet, Predictions
from acclimate.data.run_data import RunData
from acclimate.deploy.model import Model
from acclimate.evaluation.label_free import above, confidence_levels, separability
from acclimate.job.panel import Panel, sample_of, tiles_in
from acclimate.job.scoring import predict_on, score_model, zoomed
from acclimate.models.store import StoredModel
from acclimate.reporting.scored import headline
from acclimate.selection.records import Finding, Survey
from acclimate.selection.thresholds import class_thresholds
from acclimate.training.world import World

# Shares of a class's confidence level.
_SURE, _PLAUSIBLE = 0.9, 0.3
_LEAST_SOURCE_SCORE, _FEWEST_SURE = 20, 5
# Unrelated photographs come to about half of this.
_LEAST_RESEMBLANCE = 0.1
# Where objects are rare, a second look takes this many times the images, and asks how sure the few answers are.
_SECOND_LOOK, _LEAST_SURENESS = 4, 0.2
# If the source is as hard to recognise in the target's colours, those are the cause.
_MOST_IF_DISGUISED = 0.6
_NOTABLY_LOWER = 0.8
_ZOOM_STEP, _MOST_ZOOM_STEPS, _GAIN_TO_ZOOM = 2**0.5, 3, 1.3
_MOST_SEPARABLE, _FEWEST_TO_SEPARATE, _COPIED_SHARE = 0.6, 24, 0.9


def survey(stored: StoredModel, config: Config, data: RunData, world: World) -> tuple[Survey, dict[str, Any]]:
    """Also gives the settings that were to be measured, by dotted key."""
    panel, model = Panel.of(config, data), Model(stored, world.device)
    assert data.target is not None and panel.target is not None
    on_source, scores = score_model(model, panel.source, world)
    levels = confidence_levels(panel.source, on_source)
    sure, usual = _SURE * levels, config.distill.threshold * levels

    def seen(found: Predictions) -> float:
        return tiles_in(found.images, config.tile).sum() / tiles_in(on_source.images, config.tile).sum()

    def resemblance_of(found: Predictions) -> float:
        return _count(found, sure) / _count(on_source, sure) / seen(found)

    zoom, resemblance, thresholds = 1.0, None, usual
    if _is_copied(data):
        finding: Finding = "copies"
    elif headline(scores) < _LEAST_SOURCE_SCORE or _count(on_source, sure) < _FEWEST_SURE:
        finding = "unknown"
    else:
        zoom, on_target = _best_zoom(model, panel.target, sure, config.scale.measure, world)
        resemblance = resemblance_of(on_target) / max(1, zoom)  # An enlarged image has more room for false alarms.
        if resemblance < _LEAST_RESEMBLANCE:  # Murk, darkness or another stain may be all that hides the objects.
            resemblance = max(resemblance, resemblance_of(_in_colours_of(on_source.images, model, panel.target, world)))
        if resemblance >= _LEAST_RESEMBLANCE:
            finding = "same" if zoom == 1 and _look_alike(model, config, data, world) else "shifted"
        else:
            zoom, on_target = 1, predict_on(model, sample_of(data.target, config, _SECOND_LOOK), world)
            is_sparse = _sureness(on_target, levels) >= _LEAST_SURENESS * _sureness(on_source, levels)
            disguised = resemblance_of(_in_colours_of(panel.target, model, on_source.images, world))
            is_explained = config.task == "detection" and (is_sparse or disguised < _MOST_IF_DISGUISED)
            finding = "shifted" if is_explained else "unrelated"
        if finding == "shifted" and config.task == "detection" and config.distill.calibrate:
            counts = np.bincount(above(on_source, usual).classes, minlength=len(usual)).astype(np.float64)
            thresholds = class_thresholds(usual, seen(on_target) * counts, on_target)

    measured: dict[str, Any] = {"scale.zoom": round(zoom, 2)} if config.scale.measure else {}
    measured |= {"distill.class_thresholds": thresholds.round(3).tolist()} if config.distill.calibrate else {}
    # Copies of the source are all that a student needs to learn from its teacher.
    is_useless = finding == "unrelated" or (finding == "copies" and not config.has_student)
    adapts = not is_useless or config.selection.rule != "label-free" or config.has_other_labels
    faint = [model.classes[index].name for index in np.flatnonzero(thresholds < _NOTABLY_LOWER * usual)]
    return Survey(
        finding=finding, images=len(panel.target), resemblance=resemblance, adapts=adapts, faint_classes=faint
    ), measured


def _count(found: Predictions, thresholds: NDArray[np.float64]) -> int:
    return len(above(found, thresholds).classes)


def _sureness(found: Predictions, levels: NDArray[np.float64]) -> float:
    """The share of plausible answers that are sure. It does not depend on how many objects there are."""
    sure = _count(found, _SURE * levels)
    return sure / _count(found, _PLAUSIBLE * levels) if sure >= _FEWEST_SURE else 0


def _in_colours_of(like: ImageSet, model: Model, images: ImageSet, world: World) -> Predictions:
    def predict() -> Predictions:
        colours = usual_colours(like.paths)
        return model.as_predictions(images, model.predict((recoloured(path, colours) for path in images.paths), 0))

    return world.from_leader(predict)


def _is_copied(data: RunData) -> bool:
    assert data.target is not None
    known = (path for of in (data.source, data.source_val) if of for path in of.images.paths)
    return count_copies(data.target.paths, known, data.image_facts) / len(data.target) >= _COPIED_SHARE


def _best_zoom(
    model: Model, images: ImageSet, sure: NDArray[np.float64], searches: bool, world: World
) -> tuple[float, Predictions]:
    """A detector is surest of objects at the sizes that it has learned. Other sizes are tried on half of the images."""
    zoom, found = 1.0, predict_on(model, images, world)
    some = images.take(range(-(-len(images) // 2)))
    most = int(above(found, sure).offsets[len(some)])
    for step in (_ZOOM_STEP, 1 / _ZOOM_STEP) if searches else ():
        for _ in range(_MOST_ZOOM_STEPS):
            tried = predict_on(zoomed(model, zoom * step), some, world)
            if _count(tried, sure) < _GAIN_TO_ZOOM * most + _FEWEST_SURE:
                break
            zoom, found, most = zoom * step, tried, _count(tried, sure)
        if zoom != 1:
            break
    return zoom, found


def _look_alike(model: Model, config: Config, data: RunData, world: World) -> bool:
    """Whether the mean features of source and target images are mixed. Few images could seem so by chance."""
    assert data.target is not None
    sets = sample_of(data.source.images, config), sample_of(data.target, config)
    count = min(map(len, sets))

    @torch.no_grad()
    def means(images: ImageSet) -> NDArray[np.float32]:
        maps = (model.detector.maps(model.detector.features(batch)) for batch in model.inputs(images.paths[:count]))
        return torch.cat([torch.cat([of.mean((2, 3)) for of in levels], 1) for levels in maps]).cpu().numpy()

    if count < _FEWEST_TO_SEPARATE:
        return False
    return world.from_leader(lambda: separability(means(sets[0]), means(sets[1])) <= _MOST_SEPARABLE)
