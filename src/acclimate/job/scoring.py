"""Scoring a model on a labelled set, with the images shared out among the processes."""

from pathlib import Path

from acclimate.data.records import ImageSet, LabelledSet, Predictions
from acclimate.deploy.model import Model
from acclimate.evaluation.scores import AnyScores, score
from acclimate.models.store import load_model
from acclimate.training.world import World


def shared_model(file: Path, world: World) -> Model:
    """Only the first process can read the run folder, and it sends the model to the others."""
    return Model(world.from_leader(lambda: load_model(file)), world.device)


def predict_on(model: Model, images: ImageSet, world: World, title: str = "") -> Predictions:
    """With no threshold. Without a title, no progress is shown."""
    paths = images.paths[world.share(len(images))]
    shares = world.gather(model.collect(paths, 0, title, shown=world.leads and bool(title)))
    return model.as_predictions(images, [result for share in shares for result in share])


def score_model(model: Model, truth: LabelledSet, world: World, title: str = "") -> tuple[Predictions, AnyScores]:
    found = predict_on(model, truth.images, world, title)
    return found, score(truth, found)
