"""After the burn-in: whether the run is to adapt, and the settings that follow from what the target is like."""

import numpy as np
from numpy.typing import NDArray

from acclimate.config import Config
from acclimate.data.run_data import RunData
from acclimate.evaluation.label_free import above
from acclimate.job.selecting.likeness import Likeness, extent_of, likeness_of_target
from acclimate.job.selecting.trial import Trial
from acclimate.selection.records import Survey
from acclimate.selection.thresholds import class_thresholds

_NOTABLY_LOWER = 0.8


def survey(start: Trial, config: Config, data: RunData) -> tuple[Survey, dict[str, object]]:
    """Also gives the settings that were to be measured, by dotted key."""
    likeness = likeness_of_target(start, config, data)
    # Copies of the source are all that a student needs to learn from its teacher.
    is_useless = likeness.finding == "unrelated" or (likeness.finding == "copies" and not config.has_student)
    found = Survey(
        finding=likeness.finding,
        images=len(start.panel.target or ()),
        resemblance=likeness.resemblance,
        adapts=not is_useless or config.selection.rule != "label-free" or config.has_other_labels,
    )
    measured: dict[str, object] = {"scale.zoom": round(likeness.zoom, 2)} if config.scale.measure else {}
    if config.distill.calibrate:
        usual = config.distill.threshold * start.levels
        thresholds = _lowered(usual, likeness, start) if config.task == "detection" else usual
        measured["distill.class_thresholds"] = thresholds.round(3).tolist()
        faint = np.flatnonzero(thresholds < _NOTABLY_LOWER * usual)
        found.faint_classes = [start.model.classes[index].name for index in faint]
    return found, measured


def _lowered(usual: NDArray[np.float64], likeness: Likeness, start: Trial) -> NDArray[np.float64]:
    """The `usual` thresholds [classes], but lower for the classes that a shift has made faint."""
    if likeness.finding != "shifted" or likeness.on_target is None:
        return usual
    on_source = np.bincount(above(start.on_source, usual).classes, minlength=len(usual)).astype(np.float64)
    return class_thresholds(usual, extent_of(likeness.on_target, start) * on_source, likeness.on_target)
