"""The work of `acclimate evaluate --model`."""

from pathlib import Path

from acclimate.data.classes import notice_unknown_classes
from acclimate.data.records import LabelledSet
from acclimate.deploy.model import Model
from acclimate.deploy.options import notice_shrinking, settle
from acclimate.errors import InputError
from acclimate.evaluation.scores import AnyScores, score
from acclimate.hardware import reusing_freed_memory
from acclimate.terminal import notify


def evaluate_model(
    model: Model, truth: LabelledSet, data: Path, threshold: float | None, tile: int | None
) -> AnyScores:
    """`truth` was read from `data`. AP takes every box, so the threshold applies only once they are found."""
    if truth.task != model.info.task:
        raise InputError(f"{data} is labelled for {truth.task}, but the model is for {model.info.task}. Pass another.")
    threshold, tile = settle(model.info, threshold, tile)
    notice_unknown_classes("The data set", truth, "the model", [category.name for category in model.classes], notify)
    notice_shrinking(model.info, tile)
    with reusing_freed_memory():
        results = model.collect(truth.images.paths, 0, "Predicting", tile=tile)
    return score(truth, model.as_predictions(truth.images, results), threshold)
