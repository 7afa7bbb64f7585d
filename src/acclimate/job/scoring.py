"""Scoring a model on a labelled set, with the images shared out among the processes."""

from acclimate.data.records import ImageSet, LabelledSet, Predictions
from acclimate.deploy.model import Model
from acclimate.evaluation.classification import score_classes
from acclimate.evaluation.detection import score_detections
from acclimate.models.store import StoredModel
from acclimate.reporting.scored import AnyScores
from acclimate.training.world import World


def zoomed(model: Model, zoom: float) -> Model:
    """The same model, for which images are that many times larger."""
    rules = model.info.preprocessing
    sizes = {"image_size": round(zoom * rules.image_size), "max_side": round(zoom * rules.max_side)}
    info = model.info.model_copy(update={"preprocessing": rules.model_copy(update=sizes)})
    return Model(StoredModel(model.detector, info), model.device)


def predict_on(model: Model, images: ImageSet, world: World, title: str = "") -> Predictions:
    """With no threshold. Without a title, no progress is shown."""
    paths = images.paths[world.share(len(images))]
    shares = world.gather(model.collect(paths, 0, title, shown=world.leads and bool(title)))
    return model.as_predictions(images, [result for share in shares for result in share])


def score_model(model: Model, truth: LabelledSet, world: World, title: str = "") -> tuple[Predictions, AnyScores]:
    found = predict_on(model, truth.images, world, title)
    return found, score_detections(truth, found) if truth.task == "detection" else score_classes(truth, found)
