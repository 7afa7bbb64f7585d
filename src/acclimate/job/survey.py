"""After the burn-in: whether the target gives anything to adapt to, how large its objects are, and the thresholds."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from acclimate.config import Config
from acclimate.data.records import ImageSet, Predictions
from acclimate.data.run_data import RunData
from acclimate.deploy.model import Model
from acclimate.evaluation.label_free import above, confidence_levels, separability
from acclimate.job.panel import Panel, sample_of
from acclimate.job.scoring import predict_on, score_model, zoomed
from acclimate.models.store import StoredModel
from acclimate.reporting.scored import headline
from acclimate.selection.records import Finding, Survey
from acclimate.training.world import World

# Shares of a class's confidence level.
_SURE, _PLAUSIBLE = 0.9, 0.3
_LEAST_SOURCE_SCORE, _FEWEST_SURE = 20, 5
# Unrelated images gave up to 0.06, and shifted ones 0.36 or more.
_LEAST_RESEMBLANCE = 0.1
# Where objects are rare, a second look takes this many times the images, and asks how sure the few answers are.
_SECOND_LOOK, _LEAST_SURENESS = 4, 0.2
_ZOOM_STEP, _MOST_ZOOM_STEPS, _GAIN_TO_ZOOM = 2**0.5, 3, 1.3
_MOST_SEPARABLE, _FEWEST_TO_SEPARATE, _COPIED_SHARE = 0.6, 24, 0.9


def survey(stored: StoredModel, config: Config, data: RunData, world: World) -> tuple[Survey, dict[str, Any]]:
    """Also gives the settings that were to be measured, by dotted key."""
    panel, model = Panel.of(config, data), Model(stored, world.device)
    assert data.target is not None and panel.target is not None
    on_source, scores = score_model(model, panel.source, world)
    levels = confidence_levels(panel.source, on_source)
    zoom, resemblance = 1.0, None
    if _is_copied(data):
        finding: Finding = "copies"
    elif headline(scores) < _LEAST_SOURCE_SCORE or _count(on_source, _SURE * levels) < _FEWEST_SURE:
        finding = "unknown"
    else:
        zoom, on_target = _best_zoom(model, panel.target, _SURE * levels, config.scale.measure, world)
        # An enlarged image has more room for false alarms.
        resemblance = _rate(on_target, _SURE * levels) / _rate(on_source, _SURE * levels) / max(1, zoom)
        if resemblance >= _LEAST_RESEMBLANCE:
            finding = "same" if zoom == 1 and _look_alike(model, config, data, world) else "shifted"
        else:
            zoom, closer = 1, predict_on(model, sample_of(data.target, config, _SECOND_LOOK), world)
            is_sparse = _sureness(closer, levels) >= _LEAST_SURENESS * _sureness(on_source, levels)
            finding = "shifted" if config.task == "detection" and is_sparse else "unrelated"

    measured: dict[str, Any] = {"scale.zoom": round(zoom, 2)} if config.scale.measure else {}
    if config.distill.calibrate:
        measured["distill.class_thresholds"] = (config.distill.threshold * levels).round(3).tolist()
    has_labels = bool(data.target_val or data.target_train or data.pseudo_labels)
    adapts = finding not in ("copies", "unrelated") or has_labels or config.selection.rule != "label-free"
    return Survey(finding=finding, images=len(panel.target), resemblance=resemblance, adapts=adapts), measured


def _count(found: Predictions, thresholds: NDArray[np.float64]) -> int:
    return len(above(found, thresholds).classes)


def _rate(found: Predictions, thresholds: NDArray[np.float64]) -> float:
    return _count(found, thresholds) / len(found)


def _sureness(found: Predictions, levels: NDArray[np.float64]) -> float:
    """The share of plausible answers that are sure. It does not depend on how many objects there are."""
    sure = _count(found, _SURE * levels)
    return sure / _count(found, _PLAUSIBLE * levels) if sure >= _FEWEST_SURE else 0


def _is_copied(data: RunData) -> bool:
    assert data.target is not None
    sets = (of for of in (data.source, data.source_val) if of)
    known = {data.image_facts[path].digest for of in sets for path in of.images.paths}
    return bool(np.mean([data.image_facts[path].digest in known for path in data.target.paths]) >= _COPIED_SHARE)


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
