"""`acclimate predict` and `acclimate evaluate`, and loading a model."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from acclimate.errors import InputError
from acclimate.options import Precision, require_probability

if TYPE_CHECKING:
    from acclimate.data.records import LabelledSet, Predictions
    from acclimate.deploy.model import Model
    from acclimate.deploy.predicting import Written
    from acclimate.evaluation.classification import ClassificationScores
    from acclimate.evaluation.detection import DetectionScores


def load(path: Path | str, *, device: str = "auto", precision: Precision = "auto") -> Model:
    """Load a model file, or a run folder's model. It needs no network."""
    from acclimate.deploy.model import Model
    from acclimate.hardware import choose_device
    from acclimate.models.store import load_model

    return Model(load_model(Path(path)), choose_device(device), precision)


def predict(
    model: Path | str,
    images: Path | str,
    *,
    out: Path | str,
    format: Literal["coco", "coco-results", "yolo", "voc", "csv"] | None = None,
    threshold: float | None = None,
    tile: int | None = None,
    draw: Path | str | None = None,
    worth_labelling: int | None = None,
    precision: Precision = "auto",
    device: str = "auto",
) -> Written:
    """Detect objects in images, or classify them, and write the results.

    Parameters
    ----------
    model
        A model file or a run folder.
    images
        A folder, one image, or a data set, whose labels are then not read.
    out
        The file to write, or for yolo and voc the folder. It may replace earlier predictions, but nothing else.
    format
        Default: csv for a .csv file and for a classifier, otherwise coco. yolo and voc are data sets, with the images.
    threshold
        The lowest score to keep. Default: the model's own. For a file whose AP is to be measured, use 0.
    tile
        Cut larger images into overlapping tiles of this side, in pixels; 0 for none. Default: as in training.
    draw
        A folder for pictures of the images with their boxes.
    worth_labelling
        Also print the paths of this many images that the model is least sure of, the most worth labelling first.
    precision
        auto is that of training where the hardware has it, and otherwise fp32.
    device
        auto, cpu, cuda or cuda:N.
    """
    from acclimate.deploy.outputs import Output
    from acclimate.deploy.predicting import write_predictions
    from acclimate.hardware import reusing_freed_memory

    require_probability(threshold or 0)
    if worth_labelling is not None and worth_labelling < 1:
        raise InputError(f"--worth-labelling {worth_labelling}: give the number of images to list, 1 or more.")
    loaded = load(model, device=device, precision=precision)
    pictures = None if draw is None else Path(draw)
    output = Output.choose(Path(out), format, loaded.info.task)
    with reusing_freed_memory():
        return write_predictions(loaded, Path(images), output, pictures, threshold, tile, worth_labelling)


def evaluate(
    data: Path | str,
    *,
    model: Path | str | None = None,
    predictions: Path | str | None = None,
    threshold: float | None = None,
    tile: int | None = None,
    class_map: list[str] | dict[str, str | None] | None = None,
    precision: Precision = "auto",
    device: str = "auto",
    json: bool = False,
) -> DetectionScores | ClassificationScores | dict[str, Any]:
    """Score a model, or a file of predictions, on labelled images.

    Parameters
    ----------
    data
        A label file or a data set's folder.
    model
        A model file or a run folder.
    predictions
        What `predict` wrote, in any format, or another model's COCO file or results list.
    threshold
        The score at which precision, recall, F1 and count error are given. Default: the model's. It never changes AP.
    tile
        Cut larger images into overlapping tiles of this side, in pixels; 0 for none. Default: as in training.
    class_map
        OLD=NEW renames or merges a class in the files, and OLD= drops it. A model keeps its own names.
    precision
        auto is that of training where the hardware has it, and otherwise fp32.
    device
        auto, cpu, cuda or cuda:N.
    json
        Give the scores as one JSON object.
    """
    from acclimate.data.classes import parse_class_map
    from acclimate.data.reading import read_labelled, read_predictions
    from acclimate.evaluation.classification import score_classes
    from acclimate.evaluation.detection import score_detections
    from acclimate.terminal import notify

    require_probability(threshold or 0)
    if (model is None) == (predictions is None):
        raise InputError("Pass either --model or --predictions, to say what is to be scored.")
    if model is None and (tile or precision != "auto"):
        raise InputError("--tile and --precision say how a model predicts. With --predictions, leave them out.")
    renames = parse_class_map(class_map)
    truth = read_labelled(Path(data), notify, renames, "test")
    if truth.task == "classification" and threshold:
        raise InputError(f"--threshold is for boxes, and {data} gives one class for each image. Leave it out.")
    if model is not None:
        loaded = load(model, device=device, precision=precision)
        found, threshold = _predict_on(truth, loaded, tile, data), loaded.settle(threshold, tile)[0]
    elif predictions is not None:
        found = read_predictions(Path(predictions), truth, notify, renames)
    scores = (
        score_classes(truth, found) if truth.task == "classification" else score_detections(truth, found, threshold)
    )
    return scores.as_dict() if json else scores


def _predict_on(truth: LabelledSet, model: Model, tile: int | None, data: Path | str) -> Predictions:
    from acclimate.data.classes import notice_unknown_classes
    from acclimate.hardware import reusing_freed_memory
    from acclimate.terminal import notify

    if truth.task != model.info.task:
        raise InputError(f"{data} is labelled for {truth.task}, but the model is for {model.info.task}. Pass another.")
    notice_unknown_classes("The data set", truth, "the model", [c.name for c in model.classes], notify)
    model.notice_shrinking(tile)
    with reusing_freed_memory():
        return model.predict_set(truth.images, 0, tile)
