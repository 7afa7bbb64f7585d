"""Scoring a model on a labelled set, with the images shared out among the processes."""

from acclimate.data.records import LabelledSet, Predictions
from acclimate.deploy.model import Model
from acclimate.evaluation.classification import score_classes
from acclimate.evaluation.detection import score_detections
from acclimate.reporting.scored import AnyScores
from acclimate.training.world import World


def score_model(model: Model, truth: LabelledSet, world: World, title: str = "") -> tuple[Predictions, AnyScores]:
    """Without a title, no progress is shown."""
    paths = truth.images.paths[world.share(len(truth))]
    shares = world.gather(model.collect(paths, 0, title, shown=world.leads and bool(title)))
    found = model.as_predictions(truth.images, [result for share in shares for result in share])
    return found, score_detections(truth, found) if truth.task == "detection" else score_classes(truth, found)
